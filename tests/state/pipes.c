/* A command that waits on a pipe holds up no ban. */

#include "serve/client.h"

LAB_SUITE(pipes);

#define PIPE "/run/pipe"
#define BAN  "timeout 30 xdplimit ban " OTHER4 " 1h"

static bool waits_on_pipe(struct process process)
{
    FILE *in = fopen(text("/proc/%d/wchan", process.pid), "re");
    char function[64] = "";

    MUST(in && fgets(function, sizeof(function), in) && fclose(in) == 0);
    return strstr(function, "pipe");
}

Test(pipes, input_is_read_before_the_lock_is_taken)
{
    static const char *const cases[][3] = {
        {"deny file /dev/stdin", "203.0.113.7\n", "1 denied"},
        {"allow file " PIPE, "203.0.113.8\n", "1 allowed"},
        {"tier paid keys " PIPE, "sk_live_00000001\n", "1 API key"},
        {"apply /dev/stdin", "deny 203.0.113.7 203.0.113.9\n", "2 denied"},
    };

    run("xdplimit attach wan; mkfifo " PIPE);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        FILE *pipe = fopen(PIPE, "r+e");
        const struct process reader =
            process_start(text("exec xdplimit %s < " PIPE, cases[i][0]), false);

        AWAIT(waits_on_pipe(reader));
        run(BAN);
        fputs(cases[i][1], pipe);
        fclose(pipe);
        ASSERT_COUNT(process_finish(reader).status, 0);
        ASSERT_CONTAINS(run("xdplimit status"), cases[i][2]);
    }
}

Test(pipes, output_is_written_after_the_lock_is_given_up)
{
    run("xdplimit attach wan; mkfifo " PIPE ";"
        "seq -f 'deny 2001:db8:bad:%%.0f::/64' 9999 > /run/long.conf");

    /* The first prints a long difference, and the second a warning into the pipe that it filled. */
    FILE *pipe = fopen(PIPE, "r+e");
    const struct process change =
        process_start("exec xdplimit apply /run/long.conf > " PIPE, false);

    AWAIT(waits_on_pipe(change));
    run(BAN);
    ASSERT_CONTAINS(run("xdplimit status"), "9,999 denied");

    const struct process warner =
        process_start("exec xdplimit limit idle 1/s on lo 2> " PIPE, false);

    AWAIT(waits_on_pipe(warner));
    run(BAN);

    const struct process pager = process_start("cat " PIPE, false);

    ASSERT_COUNT(process_finish(change).status + process_finish(warner).status, 0);
    fclose(pipe);

    const char *shown = process_finish(pager).out;

    ASSERT_CONTAINS(shown, "2001:db8:bad:9999::/64");
    ASSERT_CONTAINS(shown, "rule 'idle' sees no packets");
}

/* From a request at the real daemon to a row. */
#include <signal.h>

#include "e2e/harness/await.h"
#include "fixture.h"

USAGE_SUITE(daemon);

#define URL "http://127.0.0.1:9464"
#define KEY "sk_live_8f3a1c77b0e2"

static struct process start_daemon(void)
{
    write_file("/run/keys.txt", KEY " =Example, Inc.\n");
    apply("tier paid keys keys.txt\n"
          "limit free 2/day requests not from @paid\n"
          "limit pro 100/day requests from @paid per key\n");

    const struct process daemon = process_start("exec xdplimit serve --state-dir " STATE, false);

    await_success("curl -sf " URL "/metrics");
    return daemon;
}

static const char *ask(unsigned times, const char *address, const char *key)
{
    return run("curl -s -o /dev/null -w '%%{http_code} ' -H 'X-Real-IP: %s' -H 'X-Api-Key: %s'"
               " '" URL "/check/[1-%u]'",
               address, key, times);
}

static struct outcome stop(struct process daemon, int signal)
{
    MUST(kill(daemon.pid, signal) == 0);
    return process_finish(daemon);
}

/* Summed, as the hour may turn during a test. */
static const char *totals(void)
{
    return run(USAGE " | tail -n +2 | tr -s ' '");
}

Test(daemon, killed_keeps_what_is_10_seconds_old_and_counts_nothing_twice)
{
    struct process daemon = start_daemon();

    ask(5, CLIENT4, KEY);
    ask(3, CLIENT4, "");
    ask(1, OTHER6, "an_invented_key");
    sleep(10);
    stop(daemon, SIGKILL);
    ASSERT_TEXT(totals(), "(no key) - free 3 1 3\n=Example, Inc. paid pro 5 0 5\n");

    daemon = start_daemon();
    ask(2, OTHER4, KEY);
    ASSERT_COUNT(stop(daemon, SIGTERM).status, 0);
    ASSERT_TEXT(totals(), "(no key) - free 3 1 3\n=Example, Inc. paid pro 7 0 7\n");
    ASSERT_LACKS(run("cat " STATE "/* | tr -cd '[:print:]'"), KEY);
}

Test(daemon, answers_while_the_disk_is_full)
{
    const struct process daemon = start_daemon();

    fill_disk();
    ASSERT_TEXT(ask(1, CLIENT4, ""), "200 ");
    await_success("curl -s " URL "/metrics | grep -x 'xdplimit_usage_store_failing 1'");
    ASSERT_TEXT(ask(2, CLIENT4, ""), "200 429 ");
    free_disk();
    ASSERT_CONTAINS(stop(daemon, SIGTERM).err, "usage is kept in memory");
    ASSERT_TEXT(totals(), "(no key) - free 2 1 2\n");
}

Test(daemon, that_has_lost_counts_ends_in_failure)
{
    const struct process daemon = start_daemon();

    fill_disk();
    ASSERT_TEXT(ask(3, CLIENT4, KEY), "200 200 200 ");

    const struct outcome outcome = stop(daemon, SIGTERM);

    ASSERT_COUNT(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err,
                    "xdplimit: usage could not be stored in " STATE "; requests lost: 3");
}

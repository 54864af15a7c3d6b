/* Commands that need few of the entries or bans take no memory for the rest. */
#include <sys/resource.h>
#include <sys/wait.h>

#include "e2e/harness.h"

LAB_SUITE(long_lists);

enum {
    /* Older kernels count the 8 MiB that it has there. Read in, it would take 40 more. */
    MOST_GROWTH_KIB = 16384
};

static const char *const commands[] = {
    "status",
    "ban 192.0.2.1 1h",
    "explain 192.0.2.1",
    "unban 192.0.2.1",
    "unban --customer Acme",
    "show",
    "explain Acme",
    "limit web 5/s from 192.0.2.0/24",
    "deny 192.0.2.9",
    "remove deny 192.0.2.9",
    "remove limit web",
};

static long peak_kib(const char *command)
{
    const struct process process = process_start(text("exec xdplimit %s", command), false);
    struct rusage usage;
    int status;

    MUST(wait4(process.pid, &status, 0, &usage) == process.pid);
    ASSERT_COUNT(process_outcome(process, status).status, 0);
    return usage.ru_maxrss;
}

Test(long_lists, cost_reports_bans_and_typed_changes_nothing)
{
    long before[ARRAY_SIZE(commands)];

    run("mkdir /etc/xdplimit; cd /etc/xdplimit; echo 10.0.0.0 > list;"
        "echo key-of-acme-0001,Acme > keys; xdplimit attach wan; xdplimit deny file list;"
        "xdplimit tier paid keys keys; xdplimit limit api 1/s requests; xdplimit save");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        before[i] = peak_kib(commands[i]);
    run("cd /etc/xdplimit; mawk 'BEGIN { for (i = 0; i < 2e6; i += 2)"
        " printf \"10.%%d.%%d.%%d\\n\", i / 65536, i / 256 %% 256, i %% 256 }' > list;"
        "xdplimit deny file list; head -n 130000 list | sed s/^10/11/ | xdplimit ban - 1h");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        const long growth = peak_kib(commands[i]) - before[i];

        cr_assert(growth < MOST_GROWTH_KIB, "'%s' takes %ld KiB more", commands[i], growth);
    }
    ASSERT_COUNT(json_integer_at(run("xdplimit status --json"), "policy.deny"), 1000000);
    ASSERT_LACKS(run("xdplimit status"), "unsaved");
    ASSERT_TEXT(json_string_at(run("xdplimit explain 10.7.7.8 --json"), "lists.0.entry"),
                "10.7.7.8");
    ASSERT_TEXT(json_string_at(run("xdplimit explain 10.7.7.7 --json"), "standing"), "clear");
}

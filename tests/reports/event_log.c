/* A log of events that has run over, or whose writer was killed. */
#include "e2e/harness/assertions.h"
#include "e2e/harness/command.h"
#include "e2e/harness/json.h"
#include "e2e/harness/lab.h"
#include "kernel/change/find.h"
#include "kernel/state/events.h"
#include "util/memory.h"

TestSuite(event_log, .init = lab_open);

static struct limiter *attach(void)
{
    struct limiter *limiter = NULL;

    run("xdplimit attach wan");
    cr_assert_eq(limiter_open(PIN_DIR, ACCESS_READ, &limiter), RESULT_OK, "%s", error_message());
    ASSERT_COUNT(event_count(limiter), 1);
    return limiter;
}

Test(event_log, says_what_was_overwritten)
{
    CLEANUP(limiter_close) struct limiter *limiter = attach();
    const struct process follower = process_start(
        "xdplimit events --follow --json > /run/log &"
        "until grep -qs interface /run/log; do sleep 0.05; done; kill -STOP $!;"
        "until grep -q stopped /proc/$!/status; do sleep 0.05; done; touch /run/stopped;"
        "until [ -e /run/full ]; do sleep 0.05; done; kill -CONT $!;"
        "until grep -q 'change 10007' /run/log; do sleep 0.05; done",
        false);

    run("until [ -e /run/stopped ]; do sleep 0.05; done");
    for (int number = 1; number <= 10007; number++)
        event_log(limiter, XL_EVENT_POLICY, NULL, 0, text("change %d", number));
    write_file("/run/full", "");
    ASSERT_COUNT(process_finish(follower).status, 0);
    ASSERT_COUNT(json_integer_at(run("grep '\"lost\"' /run/log"), "count"), 7);

    const char *log = run("xdplimit events --json");

    ASSERT_COUNT(json_integer_at(log, "lost"), 8);
    ASSERT_TEXT(json_string_at(log, "events.0.text"), "change 8");
    ASSERT_TEXT(json_string_at(log, "events.9999.text"), "change 10007");
    ASSERT_CONTAINS(run("xdplimit events"), "8 events no longer in the log");
    ASSERT_COUNT(json_integer_at(run("xdplimit events --json --since 2200-01"), "lost"), 0);
}

Test(event_log, reads_past_an_event_that_was_never_finished)
{
    CLEANUP(limiter_close) struct limiter *limiter = attach();

    limiter->control->next_event++;
    run("xdplimit ban " CLIENT4 " 1h");

    const char *log = run("xdplimit events --json");

    ASSERT_COUNT(json_integer_at(log, "lost"), 1);
    ASSERT_TEXT(json_string_at(log, "events.1.source"), CLIENT4);
}

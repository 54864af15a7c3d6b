/* The log of events. */
#include <time.h>

#include "harness.h"

LAB_SUITE(events);

static unsigned occurrences(const char *whole, const char *part)
{
    unsigned count = 0;

    for (const char *at = whole; (at = strstr(at, part)); at++)
        count++;
    return count;
}

Test(events, tell_the_story_in_order)
{
    const long long start = time(NULL);

    run("xdplimit attach wan; xdplimit limit svc 5/h udp port 9000 ban 1h after 20");
    ASSERT_COUNT(DATAGRAMS(40), 5);
    run("xdplimit unban " CLIENT4 "; xdplimit ban " OTHER6 " forever --reason 'said \"no\"'");

    const char *log = run("TZ=EAST-9 xdplimit events | cut -c 23- | grep -v ^interface");

    ASSERT_TEXT(log, "policy     + limit svc 5/h udp port 9000 ban 1h after 20\n"
                     "refusal    203.0.113.7 went over rule svc\n"
                     "ban        203.0.113.7 banned for 1h by rule svc\n"
                     "unban      203.0.113.7 unbanned\n"
                     "ban        2001:db8:c001:8::/64 banned forever by hand: said \"no\"\n");
    log = run("TZ=EAST-9 xdplimit events --json");
    ASSERT_TEXT(json_string_at(log, "events.3.source"), CLIENT4);
    ASSERT_TEXT(json_string_at(log, "events.3.rule"), "svc");
    ASSERT_COUNT(json_integer_at(log, "events.3.seconds"), 3600);
    ASSERT_TEXT(json_string_at(log, "events.5.reason"), "said \"no\"");

    /* The kernel stamps the first of these, and a command the second. */
    for (int i = 3; i <= 4; i++) {
        struct tm parts = {0};

        cr_assert(strptime(json_string_at(log, text("events.%d.time", i)), "%FT%TZ", &parts));
        ASSERT_BETWEEN(timegm(&parts), start, time(NULL) + 1);
    }
}

Test(events, mark_a_change_that_is_too_long_to_keep)
{
    run("xdplimit attach wan; xdplimit limit svc 5/h udp port $(seq -s , 10001 2 10050)");
    ASSERT_CONTAINS(run("xdplimit events"), ",10027,10029,1...\n");
}

Test(events, since)
{
    run("xdplimit attach wan; xdplimit ban " CLIENT4 " 1h");

    const long long boundary = time(NULL) + 2;

    while (time(NULL) < boundary)
        usleep(20000);
    run("xdplimit ban " OTHER4 " 1h");

    const char *log = run("xdplimit events --since @%lld", boundary);

    ASSERT_CONTAINS(log, OTHER4);
    ASSERT_LACKS(log, CLIENT4);
    ASSERT_CONTAINS(run("xdplimit events --since 1h"), CLIENT4);
    ASSERT_TEXT(run("xdplimit events --since 2200-01-01"), "no events\n");
    assert_refused(2, "no such time", "xdplimit events --since 2026-02-30");
}

Test(events, follow_until_the_limiter_goes)
{
    attach_with("auto", "limit svc 5/h udp port 9000\n");

    const struct process follower =
        process_start("xdplimit events --follow --json > /run/log", false);

    run("until grep -qs interface /run/log; do sleep 0.05; done");
    ASSERT_COUNT(DATAGRAMS(9), 5);
    run("until grep -q refusal /run/log; do sleep 0.05; done; xdplimit unload");

    const struct outcome outcome = process_finish(follower);

    ASSERT_COUNT(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "unloaded");
    ASSERT_TEXT(json_string_at(run("grep refusal /run/log"), "source"), CLIENT4);
}

Test(events, account_for_every_offender_of_a_flood)
{
    const unsigned offenders = scaled(1500, 100);

    attach_with("auto", "limit svc 1/h udp port 9000\n");
    for (unsigned i = 0; i < offenders; i++)
        cr_assert_eq(DATAGRAMS(3, .from = text("2001:db8:c000:%x::1", i)), 1);

    const char *log = run("xdplimit events --json");
    const long long missed = json_integer_at(log, "missed");

    ASSERT_COUNT(occurrences(log, "\"refusal\"") + missed, offenders);
    ASSERT_COUNT(occurrences(run("xdplimit events"), "too fast"), missed > 0);
}

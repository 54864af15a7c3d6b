/* Why a source is held back. */
#include "harness.h"

#define HOUR_MS 3600000

LAB_SUITE(explain);

static const char *explain(const char *party)
{
    return run("xdplimit explain %s --json", party);
}

static const char *standing(const char *party)
{
    return json_string_at(explain(party), "standing");
}

Test(explain, what_is_left_is_what_gets_through)
{
    static const char *const algorithms[] = {"sliding", "anchored", "bucket"};

    for (size_t i = 0; i < ARRAY_SIZE(algorithms); i++) {
        attach_with("auto", text("limit svc 10/10h udp port 9000 %s\n", algorithms[i]));
        ASSERT_COUNT(DATAGRAMS(4), 4);

        const char *answer = explain(CLIENT4);

        ASSERT_TEXT(json_string_at(answer, "standing"), "clear");
        ASSERT_COUNT(json_integer_at(answer, "rules.svc.budget.remaining"), 6);
        ASSERT_COUNT(json_integer_at(answer, "rules.svc.budget.room_in_ms"), 0);
        ASSERT_COUNT(DATAGRAMS(9), 6);

        /* A bucket gets one token back first; the others, nothing before the period is over. */
        const long long wait_ms = strcmp(algorithms[i], "bucket") ? 10 * HOUR_MS : HOUR_MS;

        answer = explain(CLIENT4);
        ASSERT_TEXT(json_string_at(answer, "standing"), "limited");
        ASSERT_COUNT(json_integer_at(answer, "rules.svc.budget.remaining"), 0);
        ASSERT_BETWEEN(json_integer_at(answer, "rules.svc.budget.room_in_ms"),
                       wait_ms - HOUR_MS / 4, wait_ms + 1000);
    }
    ASSERT_CONTAINS(run("xdplimit explain " CLIENT4),
                    "has no room under rule svc; room returns in");
    ASSERT_COUNT(json_integer_at(explain(CLIENT4), "rules.svc.dropped"), 9);
    ASSERT_COUNT(json_integer_at(explain(OTHER4), "rules.svc.budget.remaining"), 10);
}

Test(explain, shows_scoped_allows)
{
    attach_with("auto", "deny " CLIENT4 "\nallow " CLIENT4 " udp port 9000\n");
    ASSERT_COUNT(DATAGRAMS(3) + DATAGRAMS(2, .port = 7), 3);
    ASSERT_TEXT(json_string_at(explain(CLIENT4), "allows.0.match"), "udp port 9000");
    ASSERT_CONTAINS(run("xdplimit explain " CLIENT4), "allow  only udp port 9000\n");
    ASSERT_LACKS(run("xdplimit explain " OTHER4), "allow");
    run("xdplimit remove allow " CLIENT4 " udp port 9000");
    ASSERT_COUNT(DATAGRAMS(3), 0);
}

Test(explain, names_the_entry_and_its_file)
{
    write_file("/run/drop.txt", "203.0.113.0/24\n203.0.113.0/28\n203.0.113.192-203.0.113.210\n");
    attach_with("auto", "deny file drop.txt\nallow " OTHER4 "\n");
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4), 0);
    ASSERT_TEXT(run("xdplimit explain " CLIENT4),
                CLIENT4 " is denied.\n\ndeny  203.0.113.0/28, from /run/drop.txt\n");
    ASSERT_COUNT(DATAGRAMS(3, .from = OTHER4), 3);

    const char *answer = explain(OTHER4);

    ASSERT_TEXT(json_string_at(answer, "standing"), "allowed");
    ASSERT_TEXT(json_string_at(answer, "lists.0.list"), "allow");
    ASSERT_TEXT(json_string_at(answer, "lists.1.entry"), "203.0.113.192-203.0.113.210");
    ASSERT_CONTAINS(run("xdplimit explain " OTHER4), OTHER4 ", in the policy\n");
    ASSERT_TEXT(standing("203.0.113.0/24"), "mixed");
    ASSERT_TEXT(standing("203.0.113.0/25"), "denied");
    ASSERT_TEXT(standing(CLIENT6), "clear");
}

Test(explain, picks_rules_by_tier)
{
    attach_with("auto", "tier paid 203.0.113.192/26\n"
                        "limit free 2/h udp not from @paid\n"
                        "limit pro 8/h udp from @paid\n"
                        "limit six 1/h udp to " SERVER6 "\n"
                        "limit api 100/h requests from @paid\n");
    ASSERT_COUNT(DATAGRAMS(5, .from = OTHER4), 5);

    const char *answer = explain(OTHER4);

    ASSERT_TEXT(json_string_at(answer, "lists.0.tier"), "paid");
    ASSERT_COUNT(json_integer_at(answer, "rules.pro.budget.remaining"), 3);
    ASSERT_COUNT(json_integer_at(answer, "rules.api.budget.remaining"), 100);
    ASSERT_CONTAINS(run("xdplimit explain " OTHER4), "not under  free, six\n");
    ASSERT_CONTAINS(run("xdplimit explain " CLIENT6), "not under  pro, api\n");
}

Test(explain, shows_a_budget_that_others_have_spent)
{
    attach_with("auto", "limit net 5/h udp port 9000 per /24,/48\n"
                        "limit all 7/h udp port 9000 per total\n");
    ASSERT_COUNT(DATAGRAMS(9, .from = OTHER4), 5);

    const char *answer = explain(CLIENT4);

    ASSERT_TEXT(json_string_at(answer, "standing"), "limited");
    ASSERT_TEXT(json_string_at(answer, "rules.net.budget.source"), "203.0.113.0/24");
    ASSERT_COUNT(json_integer_at(explain(CLIENT6), "rules.all.budget.remaining"), 2);
    ASSERT_COUNT(DATAGRAMS(9, .from = CLIENT4) + DATAGRAMS(9, .from = CLIENT6), 2);

    /* It must not claim that the total dropped none. */
    ASSERT_CONTAINS(
        run("xdplimit explain " CLIENT6 " --json | jq -c '.rules[] | [.passed, .dropped]'"),
        "[2,null]");
    ASSERT_CONTAINS(run("xdplimit explain " CLIENT6), "2 passed; last seen");
}

Test(explain, shows_bans_and_what_led_to_them)
{
    attach_with("auto", "limit svc 2/h udp port 9000 ban 1h\n");
    run("xdplimit ban 203.0.113.192/26 forever --reason scans");
    ASSERT_COUNT(DATAGRAMS(5, .from = CLIENT6) + DATAGRAMS(5, .from = OTHER4), 2);

    const char *answer = explain("2001:db8:c000:7::99");

    ASSERT_TEXT(json_string_at(answer, "standing"), "banned");
    ASSERT_BETWEEN(json_integer_at(answer, "bans.0.seconds_left"), 2700, 3601);
    ASSERT_TEXT(json_string_at(answer, "events.0.kind"), "refusal");
    ASSERT_TEXT(json_string_at(answer, "events.1.kind"), "ban");
    ASSERT_CONTAINS(run("xdplimit explain 2001:db8:c000:7::/64"), "from what rule svc matches");
    ASSERT_CONTAINS(run("xdplimit explain " OTHER4), "203.0.113.192/26 forever, by hand: scans");
    run("xdplimit unban " CLIENT6);
    ASSERT_TEXT(standing(CLIENT6), "clear");
    ASSERT_CONTAINS(
        run("xdplimit explain " CLIENT6),
        text("is not held back now, but was at %s.\n", json_string_at(answer, "events.1.time")));
    ASSERT_CONTAINS(run("xdplimit explain " CLIENT4), "is not held back.\n");
}

Test(explain, never_repeats_what_may_be_a_key)
{
    static const char *const arguments[] = {"s3cret", "1.2.3.s3cret", CLIENT4 " s3cret", "''"};

    assert_refused(1, "no limiter", "xdplimit explain " CLIENT4);
    run("xdplimit attach wan");
    for (size_t i = 0; i < ARRAY_SIZE(arguments); i++) {
        const struct outcome outcome = attempt("xdplimit explain %s 2>&1", arguments[i]);

        ASSERT_COUNT(outcome.status, 2);
        ASSERT_LACKS(outcome.out, "s3cret");
    }
}

/* What the limiter tells of rules and sources. The rig checks the totals in every test. */
#include "harness/rig.h"
#include "kernel/state/events.h"

static struct xl_source_counters counted(const struct rig *rig, uint32_t rule_id, const char *key)
{
    CLEANUP(source_counts_free) struct source_counts counts = {0};
    const struct subject subject = subject_of_prefix(ip(key));

    ASSERT_OK(source_counts_read(rig->limiter, &counts));
    for (size_t i = 0; i < counts.count; i++)
        if (counts.items[i].rule_id == rule_id &&
            subject_compare(&counts.items[i].subject, &subject) == 0)
            return counts.items[i].counters;
    return (struct xl_source_counters){0};
}

static void expect_counted(const struct rig *rig, uint32_t rule_id, const char *key,
                           uint64_t passed, uint64_t dropped)
{
    const struct xl_source_counters counters = counted(rig, rule_id, key);

    cr_expect(counters.passed == passed && counters.dropped == dropped,
              "on %s, %s has %llu passed and %llu dropped", rig->hook, key, counters.passed,
              counters.dropped);
}

static void rules_and_sources_are_summed_over_cpus(struct rig *rig)
{
    BEGIN(rig, "limit one 3/s udp\nlimit net 9/s udp per /24,/48\nlimit all 1/s tcp per total\n"
               "limit watch 1/s udp observe\ndeny 198.51.100.0/24");
    ban(rig, ip("2001:db8:bad::/48"), HOUR_MS);
    for (unsigned cpu = 0; cpu < 2; cpu++) {
        pin_to_cpu(cpu);
        wait_ms(rig, 10);
        EXPECT(rig, cpu ? "+lll" : "++", UDP(ip("192.0.2.1"), 53, .size = 100));
        EXPECT(rig, "+", UDP(ip(cpu ? "2001:db8::1" : "2001:db8::2"), 53, .size = 200));
        EXPECT(rig, cpu ? "l" : "+l", TCP(ip("192.0.2.2"), 80));
        EXPECT(rig, "dd", TCP(ip("198.51.100.7"), 80));
        EXPECT(rig, "bbb", TCP(ip("2001:db8:bad:1::1"), 80));
    }

    const struct xl_rule_counters one = counters_of(rig, "one");

    ASSERT_TEXT(one.name, "one");
    ASSERT_COUNT(one.passed.packets, 5);
    ASSERT_COUNT(one.passed.bytes, 700);
    ASSERT_COUNT(one.dropped.packets, 3);
    ASSERT_COUNT(one.dropped.bytes, 300);
    ASSERT_COUNT(counters_of(rig, "net").passed.packets, 5);
    ASSERT_COUNT(counters_of(rig, "net").dropped.packets, 0);

    expect_counted(rig, rule_of(rig, "one")->id, "192.0.2.1", 3, 3);
    expect_counted(rig, rule_of(rig, "one")->id, "2001:db8::/64", 2, 0);
    expect_counted(rig, rule_of(rig, "net")->id, "192.0.2.0/24", 3, 0);
    expect_counted(rig, rule_of(rig, "net")->id, "2001:db8::/48", 2, 0);
    expect_counted(rig, rule_of(rig, "all")->id, "192.0.2.2", 1, 0);
    ASSERT_COUNT(counters_of(rig, "all").dropped.packets, 2);
    expect_counted(rig, XL_ID_DENY, "198.51.100.7", 0, 4);
    expect_counted(rig, XL_ID_BAN, "2001:db8:bad:1::/64", 0, 6);
    ASSERT_COUNT(counted(rig, rule_of(rig, "watch")->id, "192.0.2.1").observed, 2);
    ASSERT_COUNT(counted(rig, rule_of(rig, "one")->id, "192.0.2.1").seen_ms, rig->now_ms);
}

/* Past the first 4096 in a burst, counts wait in the cache and move on by the thousand. */
static void a_fast_burst_is_counted_once(struct rig *rig)
{
    const struct prefix source = ip("192.0.2.9");

    BEGIN(rig, "limit web 5500/h");
    pin_to_cpu(0);
    ASSERT_COUNT(send_many(rig, 7000, UDP(source, 80)), 5500);
    expect_counted(rig, rule_of(rig, "web")->id, "192.0.2.9", 5500, 1500);
    ASSERT_COUNT(counters_of(rig, "web").passed.packets, 5500);
    ASSERT_COUNT(counters_of(rig, "web").dropped.packets, 1500);

    /* The cache keeps only 32 bits of the time. */
    const uint64_t seen_ms = rig->now_ms;

    wait_ms(rig, 40 * DAY_MS);
    ASSERT_COUNT(counted(rig, rule_of(rig, "web")->id, "192.0.2.9").seen_ms, seen_ms);
    EXPECT(rig, "+", UDP(source, 80));
    expect_counted(rig, rule_of(rig, "web")->id, "192.0.2.9", 5501, 1500);
}

/* One source for each line of the cache, so that some take an entry in the next line and some get
 * none. */
ON_BOTH_HOOKS(counters, a_crowd_is_counted_once, .sources = 1024)
{
    CLEANUP(source_counts_free) struct source_counts counts = {0};
    const uint32_t crowd = rig->limiter->control->geometry.cache_lines;
    uint32_t exact = 0;

    BEGIN(rig, "limit web 1/h\nguard newcomers off");
    pin_to_cpu(0);
    for (unsigned round = 0; round < 3; round++)
        for (uint32_t i = 0; i < crowd; i++)
            EXPECT(rig, round ? "l" : "+", UDP(nth_source(XL_IPV4, i), 80));
    ASSERT_OK(source_counts_read(rig->limiter, &counts));
    for (size_t i = 0; i < counts.count; i++)
        exact += counts.items[i].counters.passed == 1 && counts.items[i].counters.dropped == 2;
    ASSERT_COUNT(exact, crowd);
}

/* Past its allowance a CPU counts a crowd by lot. A busy source among them is still counted. */
ON_BOTH_HOOKS(counters, a_fast_crowd_is_counted_by_lot)
{
    enum {
        CROWD = 2048,
        ROUNDS = 64
    };
    CLEANUP(source_counts_free) struct source_counts counts = {0};
    const struct prefix busy = ip("192.0.2.9");
    uint64_t passed = 0, uneven = 0;

    BEGIN(rig, "limit web 10k/h");
    pin_to_cpu(0);
    for (unsigned i = 0; i < CROWD * ROUNDS; i++) {
        send_frame(rig, UDP(nth_source(XL_IPV4, i % CROWD), 80));
        if (i % 16 == 0)
            send_frame(rig, UDP(busy, 80));
    }
    ASSERT_OK(source_counts_read(rig->limiter, &counts));
    for (size_t i = 0; i < counts.count; i++) {
        passed += counts.items[i].counters.passed;
        uneven += counts.items[i].counters.passed != ROUNDS;
    }

    const double exact = (double)counters_of(rig, "web").passed.packets;

    ASSERT_COUNT(counters_of(rig, "web").passed.packets, CROWD * ROUNDS + CROWD * ROUNDS / 16);
    cr_assert_gt(uneven, CROWD / 2, "each packet was counted");
    cr_assert_float_eq((double)passed / exact, 1, 0.06);
    cr_assert_float_eq((double)counted(rig, rule_of(rig, "web")->id, "192.0.2.9").passed,
                       CROWD * ROUNDS / 16.0, 700);
}

/* Keys that share a line must not evict each other for ever while the one beside it has room. */
ON_BOTH_HOOKS(counters, a_crowd_settles_in_the_cache, .sources = 1024)
{
    const struct xl_cached *cache = rig->limiter->mapped[MAP_CACHE].bytes;
    const uint32_t lines = rig->limiter->control->geometry.cache_lines, crowd = lines / 2;
    uint32_t settled = 0;

    BEGIN(rig, "limit web 100/h\nguard newcomers off");
    pin_to_cpu(0);
    for (unsigned round = 0; round < 4; round++)
        for (uint32_t i = 0; i < crowd; i++)
            EXPECT(rig, "+", UDP(nth_source(XL_IPV4, i), 80));
    for (size_t i = 0; i < rig->limiter->mapped[MAP_CACHE].size / sizeof(*cache); i++)
        settled += !!(cache[i].pending & XL_SEEN_AGAIN);
    cr_assert_geq(settled, crowd - crowd / 20, "%u of %u", settled, crowd);
}

static void budgets_tell_what_is_left_and_when(struct rig *rig, struct prefix source)
{
    static const struct {
        const char *rule;
        uint64_t remaining, wait_s, whole_in_s;
    } cases[] = {
        {"sliding", 1, 40, 60},
        {"fixed", 1, 30, 30},
        {"anchored", 1, 40, 40},
        {"bucket", 2, 20, 60},
    };

    BEGIN(rig, "limit sliding 3/min port 1\nlimit fixed 3/min fixed port 2\n"
               "limit anchored 3/min anchored port 3\nlimit bucket 3/min bucket port 4\n"
               "limit bytes 100B/s fixed port 5\nlimit closed 0/s port 6");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const char *rule = cases[i].rule;

        next_day(rig);
        ASSERT_COUNT(budget_of(rig, rule, source).remaining, 3);
        wait_ms(rig, 10 * SECOND_MS);
        EXPECT(rig, "++", UDP(source, i + 1));
        wait_ms(rig, 20 * SECOND_MS);
        ASSERT_COUNT(budget_of(rig, rule, source).remaining, cases[i].remaining);
        ASSERT_COUNT(send_many(rig, 5, UDP(source, i + 1)), cases[i].remaining);

        const struct budget spent = budget_of(rig, rule, source);

        cr_assert(spent.tracked && !spent.remaining);
        ASSERT_COUNT(spent.wait_ms, cases[i].wait_s * SECOND_MS);
        ASSERT_COUNT(spent.whole_in_ms, cases[i].whole_in_s * SECOND_MS);
    }
    cr_assert(!budget_of(rig, "bytes", source).tracked);
    EXPECT(rig, "+", UDP(source, 5, .size = 450));
    ASSERT_COUNT(budget_of(rig, "bytes", source).wait_ms, 4 * SECOND_MS);
    cr_assert_eq(budget_of(rig, "closed", source).wait_ms, XL_FOREVER);
}

static void a_flood_logs_one_refusal_and_one_ban(struct rig *rig)
{
    struct xl_event event;

    BEGIN(rig, "limit web 2/s ban 1h after 50");

    const uint64_t first = event_count(rig->limiter);

    ASSERT_COUNT(send_many(rig, 100, UDP(ip("2001:db8::1"), 80)), 2);
    ASSERT_COUNT(event_count(rig->limiter), first + 2);
    for (unsigned i = 0; i < 2; i++) {
        ASSERT_COUNT(event_read(rig->limiter, first + i, &event), EVENT_READ);
        ASSERT_COUNT(event.kind, i ? XL_EVENT_BAN : XL_EVENT_REFUSAL);
        ASSERT_COUNT(event.duration_ms, i ? HOUR_MS : 0);
        ASSERT_COUNT(event.utc_ms, rig->now_ms);
        ASSERT_COUNT(event.prefix_length, 64);
        ASSERT_COUNT(address_compare(event.address, ip("2001:db8::").address), 0);
        ASSERT_TEXT(event.rule, "web");
    }
}

ON_BOTH_HOOKS(counters, rules_sources_budgets_and_events)
{
    rules_and_sources_are_summed_over_cpus(rig);
    a_fast_burst_is_counted_once(rig);
    for_each_family(rig, budgets_tell_what_is_left_and_when);
    a_flood_logs_one_refusal_and_one_ban(rig);
}

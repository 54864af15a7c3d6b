/* What a change of policy keeps, and what it must not. */
#include "harness/rig.h"

static void a_change_of_amount_keeps_what_is_spent(struct rig *rig, struct prefix source)
{
    static const char *const words[] = {"sliding", "fixed", "anchored", "bucket", "per total"};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        BEGIN(rig, "limit web 3/h %s", words[i]);
        EXPECT(rig, "+++ll", UDP(source, 80));
        apply(rig, "limit web 5/h %s", words[i]);
        EXPECT(rig, "++ll", UDP(source, 80));
        apply(rig, "limit web 100/h %s", words[i]);
        EXPECT(rig, "+", UDP(source, 80));
        apply(rig, "limit web 4/h %s", words[i]);
        EXPECT(rig, "ll", UDP(source, 80));
        wait_ms(rig, HOUR_MS);
        EXPECT(rig, "++++l", UDP(source, 80));
    }
}

static void a_burst_spends_only_what_it_sends(struct rig *rig, struct prefix source)
{
    static const char *const words[] = {"sliding", "fixed", "anchored", "bucket", "per total"};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        BEGIN(rig, "limit web 20/h %s", words[i]);
        EXPECT(rig, "+++", UDP(source, 80));
        ASSERT_COUNT(budget_of(rig, "web", source).remaining, 17);
        wait_ms(rig, 1);
        EXPECT(rig, "+++", UDP(source, 80));
        apply(rig, "limit web 8/h %s", words[i]);
        EXPECT(rig, "++ll", UDP(source, 80));
    }
}

static void a_rule_is_known_by_its_name(struct rig *rig)
{
    const struct prefix source = ip("192.0.2.1");

    BEGIN(rig, "limit a 2/h port 1\nlimit b 4/h port 2");
    EXPECT(rig, "++l", UDP(source, 1));
    EXPECT(rig, "+", UDP(source, 2));
    apply(rig, "limit new 1/h port 3\nlimit b 4/h port 1\nlimit a 2/h port 2\ndeny 10.0.0.1");
    EXPECT(rig, "l", UDP(source, 2));
    EXPECT(rig, "+++l", UDP(source, 1));
    EXPECT(rig, "+l", UDP(source, 3));
    ASSERT_COUNT(counters_of(rig, "a").passed.packets, 2);
    ASSERT_COUNT(counters_of(rig, "a").dropped.packets, 2);
    ASSERT_COUNT(counters_of(rig, "b").passed.packets, 4);
    ASSERT_COUNT(counters_of(rig, "new").passed.packets, 1);

    apply(rig, "limit a 0/h port 2");
    EXPECT(rig, "+++", UDP(source, 1));
    apply(rig, "limit b 4/h port 1\nlimit a 3/h port 2");
    ASSERT_COUNT(counters_of(rig, "b").passed.packets, 0);
    EXPECT(rig, "++++l", UDP(source, 1));
    EXPECT(rig, "+l", UDP(source, 2));
}

/* What was spent would mean something else under each of these than under the one before. */
static void a_change_of_kind_starts_afresh(struct rig *rig)
{
    static const char *const rules[] = {
        "2/h",
        "2/h fixed",
        "2/min fixed",
        "2/min fixed per /24,/48",
        "2/min fixed per total",
        "2/min bucket per total",
        "200B/min bucket per total",
        "2/h",
    };

    next_day(rig);
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
        apply(rig, "limit changing %s", rules[i]);
        EXPECT(rig, "++l", UDP(ip("192.0.2.0"), 80, .size = 100));
    }
    ASSERT_COUNT(counters_of(rig, "changing").passed.packets, 2 * ARRAY_SIZE(rules));
}

static void a_new_total_inherits_nothing(struct rig *rig)
{
    for (unsigned i = 0; i < 4; i++) {
        apply(rig, "limit total%u 2/h per total", i);
        EXPECT(rig, "++l", UDP(ip("192.0.2.1"), 80));
    }
}

static void lists_take_effect_on_a_source_that_is_being_refused(struct rig *rig)
{
    const struct frame frame = UDP(ip("2001:db8::1"), 80);
    const char *rules = "limit free 1/h not from @paid\nlimit pro 3/h from @paid";

    BEGIN(rig, "tier paid 10.0.0.1\n%s", rules);
    EXPECT(rig, "+ll", frame);
    apply(rig, "tier paid 10.0.0.1\nallow 2001:db8::1\n%s", rules);
    EXPECT(rig, "+++++", frame);
    EXPECT(rig, "l", UDP(ip("2001:db8::2"), 80));
    apply(rig, "tier paid 2001:db8::1\n%s", rules);
    EXPECT(rig, "l", UDP(ip("2001:db8::2"), 80));
    EXPECT(rig, "+++ll", frame);
    apply(rig, "tier paid 10.0.0.1\ndeny 2001:db8::1\n%s", rules);
    EXPECT(rig, "dd", frame);
    apply(rig, "tier paid 10.0.0.1\n%s", rules);
    EXPECT(rig, "ll", frame);
}

ON_BOTH_HOOKS(changes, keep_budgets_and_counters)
{
    a_change_of_amount_keeps_what_is_spent(rig, ip("192.0.2.1"));
    a_burst_spends_only_what_it_sends(rig, ip("192.0.2.1"));
    a_rule_is_known_by_its_name(rig);
    a_change_of_kind_starts_afresh(rig);
    a_new_total_inherits_nothing(rig);
    lists_take_effect_on_a_source_that_is_being_refused(rig);
}

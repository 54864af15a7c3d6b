/* Rules that end by themselves, the words that automatic rules need, and events of floods. */
#include "harness/forged.h"
#include "harness/sent_back.h"
#include "kernel/state/droppers.h"
#include "kernel/state/events.h"
#include "kernel/state/known.h"

static void a_rule_ends_on_time(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit shut 0/s udp port 53 for 10s\nlimit rest 2/h otherwise");
    wait_ms(rig, 10 * SECOND_MS - 1);
    EXPECT(rig, "ll", UDP(source, 53));
    wait_ms(rig, 1);
    EXPECT(rig, "++l", UDP(source, 53));
    ASSERT_TEXT(refuser(rig), "rest");
}

static void its_refusals_and_bans_end_with_it(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit few 1/day udp for 2s");
    EXPECT(rig, "+ll", UDP(source, 53));
    wait_ms(rig, 2 * SECOND_MS);
    EXPECT(rig, "++", UDP(source, 53));
    BEGIN(rig, "limit trap 1/h udp ban 1h all for 1min");
    EXPECT(rig, "+lb", UDP(source, 53));
    EXPECT(rig, "b", SYN(source, 22));
    wait_ms(rig, MINUTE_MS);
    EXPECT(rig, "+", SYN(source, 22));
    ASSERT_COUNT(ban_count(rig), 0);
}

static void an_automatic_rule_leaves_otherwise_its_traffic(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit rest 2/h otherwise\nlimit auto 100/s udp automatic for 1h");
    EXPECT(rig, "++l", UDP(source, 53));
}

static void it_can_be_extended_only_while_it_lasts(struct rig *rig, struct prefix source)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    BEGIN(rig, "limit auto 0/s udp automatic for 10s");
    wait_ms(rig, 4 * SECOND_MS);
    ASSERT_OK(snapshot_take(rig->limiter, SNAPSHOT_OUTLINE, &snapshot));
    ASSERT_COUNT(snapshot.written->rules[0].duration_ms, 6 * SECOND_MS);
    rule_extend(rig->limiter, &snapshot, snapshot.compiled->rules, rig->now_ms + MINUTE_MS);
    wait_ms(rig, MINUTE_MS - 1);
    EXPECT(rig, "l", UDP(source, 53));
    wait_ms(rig, 1);
    rule_extend(rig->limiter, &snapshot, snapshot.compiled->rules, rig->now_ms + MINUTE_MS);
    EXPECT(rig, "+", UDP(source, 53));
}

ON_BOTH_HOOKS(temporary, rules_end_by_themselves)
{
    for_each_family(rig, a_rule_ends_on_time);
    for_each_family(rig, its_refusals_and_bans_end_with_it);
    for_each_family(rig, an_automatic_rule_leaves_otherwise_its_traffic);
    for_each_family(rig, it_can_be_extended_only_while_it_lasts);
}

static void stray_takes_no_connection(struct rig *rig, struct prefix client)
{
    wait_ms(rig, 6 * DAY_MS);
    BEGIN(rig, "limit shut 0/s stray\nlimit rest 3/h tcp otherwise");
    EXPECT(rig, "l", TCP(client, 80));
    EXPECT(rig, "l", TCP(client, 80, .tcp_flags = TH_RST));
    EXPECT(rig, "+", TCP(client, 80, .is_reply = true));
    EXPECT(rig, "+", SYN(client, 80));
    send_out(rig, reversed(TCP(client, 80, .tcp_flags = TH_SYN | TH_ACK, .sequence = 7)));
    EXPECT(rig, "++l", TCP(client, 80, .acknowledgment = 8));
    ASSERT_TEXT(refuser(rig), "rest");
}

static void a_verified_total_keeps_half_for_answers(struct rig *rig, struct prefix client)
{
    unsigned passed = 0;

    BEGIN(rig, "limit all 10/h connections per total bucket verified");
    for (unsigned i = 0; i < 20; i++)
        EXPECT(rig, i < 5 ? "+" : "C", SYN(new_source(), 80));
    for (uint32_t i = 1; i <= 8; i++)
        passed += send_and_answer(rig, SYN(client, 80, .sequence = i)) == PASSED;
    ASSERT_COUNT(passed, 5);
}

/* Of one packet each 100 ms, in a flood of ten times a ceiling that has just been set. */
static unsigned served_in_flood(struct rig *rig, struct prefix client)
{
    unsigned passed = 0;

    apply(rig, "defend 1k/s\nlimit auto 100/s udp per total bucket automatic for 1min");
    for (unsigned ms = 0; ms < 2200; ms++, wait_ms(rig, 1)) {
        send_frame(rig, UDP(new_source(), 53));
        if (ms % 100 == 99)
            passed += send_frame(rig, UDP(client, 53)) == PASSED && ms > 200;
    }
    return passed;
}

static void a_new_total_knows_the_regulars(struct rig *rig)
{
    const struct prefix known = ip("192.0.2.1"), seen = ip("192.0.2.2");

    BEGIN(rig, "\n");
    regular_add(rig->limiter, known);
    ASSERT_COUNT(served_in_flood(rig, known), 20);
    BEGIN(rig, "defend 1k/s");
    for (unsigned second = 0; second < 11; second++, wait_ms(rig, SECOND_MS))
        EXPECT(rig, "+", UDP(seen, 53));
    ASSERT_COUNT(served_in_flood(rig, seen), 20);
    next_day(rig);
    ASSERT_BETWEEN(served_in_flood(rig, seen), 0, 10);
}

ON_BOTH_HOOKS(temporary, automatic_rules_spare_real_clients)
{
    for_each_family(rig, stray_takes_no_connection);
    for_each_family(rig, a_verified_total_keeps_half_for_answers);
    a_new_total_knows_the_regulars(rig);
}

/* Each as NAME+ or NAME-SECONDS. */
static const char *flood_events(const struct rig *rig, uint64_t *next)
{
    static char text[256];
    struct xl_event event;
    size_t used = 0;

    *text = '\0';
    for (; *next < event_count(rig->limiter); ++*next) {
        ASSERT_COUNT(event_read(rig->limiter, *next, &event), EVENT_READ);
        if (event.kind == XL_EVENT_FLOOD)
            used += snprintf(text + used, sizeof(text) - used, "%s%s%.0d ",
                             *event.rule ? event.rule : reason_name(event.reason),
                             event.duration_ms ? "-" : "+", (int)(event.duration_ms / SECOND_MS));
    }
    return text;
}

static unsigned dropping_now(const struct rig *rig)
{
    struct droppers droppers;
    unsigned count = 0;

    droppers_read(rig->limiter, policy_in_force(rig->limiter), &droppers);
    for (size_t i = 0; i < droppers.count; i++)
        count += droppers.items[i].is_dropping;
    return count;
}

ON_BOTH_HOOKS(temporary, a_flood_begins_and_ceases_once)
{
    const struct prefix source = ip("192.0.2.7");
    uint64_t next = 0;

    BEGIN(rig, "limit each 1/h tcp\nlimit all 1/h udp per total\nguard strays 0/s");
    EXPECT(rig, "+l", SYN(source, 80));
    EXPECT(rig, "+", UDP(source, 53));
    ASSERT_TEXT(flood_events(rig, &next), "");
    for (unsigned second = 0; second <= 12; second += 4, wait_ms(rig, 4 * SECOND_MS)) {
        EXPECT(rig, "xx", TCP(source, 81));
        EXPECT(rig, "ll", UDP(source, 53));
    }
    ASSERT_TEXT(flood_events(rig, &next), "strays+ all+ ");
    ASSERT_COUNT(dropping_now(rig), 2);
    wait_ms(rig, SECOND_MS);
    ASSERT_COUNT(dropping_now(rig), 0);

    /* By the next packet, by a reader, and by the removal of its rule. */
    EXPECT(rig, "l", UDP(source, 53));
    ASSERT_TEXT(flood_events(rig, &next), "all-12 all+ ");
    droppers_settle(rig->limiter, policy_in_force(rig->limiter), policy_in_force(rig->limiter));
    ASSERT_TEXT(flood_events(rig, &next), "strays-12 ");
    apply(rig, "observe\nlimit other 0/s udp per total");
    EXPECT(rig, "o", UDP(source, 53));
    ASSERT_TEXT(flood_events(rig, &next), "all- ");
}

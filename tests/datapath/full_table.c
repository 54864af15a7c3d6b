/*
 * What a full table forgets. The limiter's hash has a random seed, so each bound here lies far
 * beyond what chance can reach.
 */
#include "harness/forged.h"
#include "harness/sent_back.h"
#include "kernel/state/hand_bans.h"
#include "report/status.h"

enum {
    SOURCES = 1024,
    CHURN = 15 * SOURCES, /* ten times its slots, spare ones included */
    CLIENTS = 100,
    TICK_MS = 4,
};

__asm__(
    ".pushsection .rodata\nweb_example: .incbin \"docs/examples/web.conf\"\n.byte 0\n.popsection");
extern const char web_example[] __attribute__((visibility("hidden")));

static void the_table_holds_what_was_asked(struct rig *rig)
{
    BEGIN(rig, "limit dns 1/h\nguard newcomers off");
    for (unsigned round = 0; round < 2; round++)
        for (uint32_t i = 0; i < SOURCES; i++)
            EXPECT(rig, round ? "l" : "+", UDP(nth_source(i % 2, 1 << 23 | i), 53));

    const struct table_use use =
        ledger_use(rig->limiter, policy_in_force(rig->limiter), XL_TABLE_SOURCES);

    ASSERT_COUNT(use.tracked, SOURCES);
    ASSERT_COUNT(use.capacity, SOURCES);
}

static void churn_forgets_only_the_idle(struct rig *rig)
{
    const struct prefix idle = new_source(), busy = new_source(), banned = new_source();
    struct prefix offenders[CLIENTS];

    BEGIN(rig, "limit dns 2/h port 53\nlimit web 1000/h port 80\nlimit ssh 1/h port 22 ban 1h\n"
               "limit total 1/h port 25 per total\nguard newcomers off");
    EXPECT(rig, "+", UDP(idle, 53));
    EXPECT(rig, "+lb", UDP(banned, 22));
    EXPECT(rig, "+", UDP(banned, 25));
    for (unsigned i = 0; i < CLIENTS; i++) {
        offenders[i] = new_source();
        EXPECT(rig, "++l", UDP(offenders[i], 53));
    }
    for (unsigned step = 0; step < CHURN / 64; step++) {
        EXPECT(rig, "+", UDP(busy, 80));
        ASSERT_COUNT(flood(rig, 64, 1), 64);
    }
    for (unsigned i = 0; i < CLIENTS; i++)
        EXPECT(rig, "l", UDP(offenders[i], 53));
    EXPECT(rig, "b", UDP(banned, 22));
    EXPECT(rig, "l", UDP(busy, 25));
    ASSERT_COUNT(budget_of(rig, "web", busy).remaining, 1000 - CHURN / 64);
    EXPECT(rig, "++l", UDP(idle, 53));

    /* At a new source a millisecond, about as many milliseconds as there are slots. */
    ASSERT_BETWEEN(
        ledger_use(rig->limiter, policy_in_force(rig->limiter), XL_TABLE_SOURCES).remembered_ms,
        SOURCES / 2, 3LL * SOURCES);
}

static void a_table_full_of_offenders_still_limits_a_new_one(struct rig *rig)
{
    BEGIN(rig, "limit dns 1/h\nguard newcomers off");
    for (unsigned i = 0; i < 4 * SOURCES; i++) {
        wait_ms(rig, 1);
        EXPECT(rig, "+ll", UDP(new_source(), 53));
    }
}

/* A tick of SYNs from forged sources that each send twice, and so get past the guard. */
static void flood_twice(struct rig *rig, unsigned sources, uint16_t port)
{
    for (unsigned i = 0; i < sources; i++)
        send_many(rig, 2, SYN(new_source(), port));
    wait_ms(rig, TICK_MS);
}

static void an_abuser_who_keeps_to_the_tick_is_counted(struct rig *rig)
{
    const struct prefix abuser = new_source();
    unsigned passed = 0;

    BEGIN(rig, "limit syn 5/h connections unverified\nguard newcomers 500/s");
    flood_twice(rig, 2 * SOURCES, 80);
    for (unsigned tick = 0; tick < scaled(300, 30); tick++) {
        flood_twice(rig, 10, 80);
        passed += send_frame(rig, SYN(abuser, 80)) == PASSED;
    }
    ASSERT_COUNT(passed, 5);
    ASSERT_COUNT(stats_of(rig).untracked.packets, 0);
}

static uint64_t forgetful_rules(const struct rig *rig, enum xl_table table)
{
    return ledger_forgetful_rules(rig->limiter, policy_in_force(rig->limiter), table);
}

static void a_flood_at_one_port_leaves_other_budgets(struct rig *rig)
{
    const unsigned ticks = scaled(250, 50);
    const struct prefix abuser = ip("198.51.100.1");
    unsigned by_guessers = 0, by_abuser = 0;

    BEGIN(rig, "%s\nguard syn off", web_example);
    for (unsigned i = 0; i < CLIENTS; i++)
        for (uint32_t login = 1; login <= rule_of(rig, "ssh")->limit.amount; login++)
            MUST(send_and_answer(rig, SYN(nth_source(i % 2, 1 << 23 | i), 22, .sequence = login)) ==
                 PASSED);
    /* It completes no handshake, and so has half of the burst. */
    ASSERT_COUNT(send_many(rig, 400, SYN(abuser, 443)), 200);
    for (unsigned tick = 0; tick < ticks; tick++) {
        flood_twice(rig, 50, 443);
        by_abuser += send_many(rig, 2, SYN(abuser, 443));
    }
    for (unsigned i = 0; i < CLIENTS; i++)
        by_guessers += send_many(rig, 10, SYN(nth_source(i % 2, 1 << 23 | i), 22));
    ASSERT_COUNT(by_guessers, 0);
    ASSERT_COUNT(by_abuser, 50 * ticks * TICK_MS / 1000);
    ASSERT_COUNT(forgetful_rules(rig, XL_TABLE_SOURCES) & bit_of(rig, "ssh"), 0);
}

static void expect_warning(const struct rig *rig, const char *warning)
{
    static struct status status;
    static struct policy outline;
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    ASSERT_OK(status_gather(rig->limiter, &status));
    status.pin_dir = "private";
    status_print(&status, &(struct policy_status){.outline = &outline}, out);
    fclose(out);
    if (warning)
        ASSERT_CONTAINS(text, warning);
    else
        ASSERT_LACKS(text, "forgotten");
}

static void status_tells_what_was_forgotten_early(struct rig *rig)
{
    BEGIN(rig, "limit brief 9/100ms port 53\nlimit ssh 9/h port 22\nguard newcomers off");
    EXPECT(rig, "+", SYN(new_source(), 22));
    flood(rig, 3 * SOURCES, 1);
    expect_warning(rig, NULL);

    apply(rig, "limit long 9/h port 53\nlimit ssh 9/h port 22\nguard newcomers off");
    flood(rig, 2 * SOURCES, 1);
    wait_ms(rig, HOUR_MS - MINUTE_MS);
    ASSERT_COUNT(forgetful_rules(rig, XL_TABLE_SOURCES), bit_of(rig, "long"));
    expect_warning(rig, "rule 'long' has forgotten spending");
    wait_ms(rig, MINUTE_MS);
    expect_warning(rig, NULL);
}

/* None is ever refused, and the heavier spenders are the older. */
static void what_has_spent_least_goes_first(struct rig *rig)
{
    struct prefix heavy[CLIENTS];

    BEGIN(rig, "limit spend 100/h\nguard newcomers off");
    for (unsigned i = 0; i < CLIENTS; i++) {
        heavy[i] = new_source();
        EXPECT(rig, "+++++", UDP(heavy[i], 53));
    }
    for (unsigned i = 0; i < scaled(6, 2) * SOURCES; i++) {
        wait_ms(rig, 1);
        send_many(rig, 1 + i % 3, UDP(new_source(), 53));
    }
    for (unsigned i = 0; i < CLIENTS; i++)
        ASSERT_COUNT(budget_of(rig, "spend", heavy[i]).remaining, 95);
}

ON_BOTH_HOOKS(full_table, of_sources, .sources = SOURCES)
{
    the_table_holds_what_was_asked(rig);
    churn_forgets_only_the_idle(rig);
    a_table_full_of_offenders_still_limits_a_new_one(rig);
    an_abuser_who_keeps_to_the_tick_is_counted(rig);
    a_flood_at_one_port_leaves_other_budgets(rig);
    status_tells_what_was_forgotten_early(rig);
    what_has_spent_least_goes_first(rig);
}

#define SSH "limit ssh 0/s port 22 ban 1h\nguard newcomers off"

static void forge_bans(struct rig *rig, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        wait_ms(rig, i % 2);
        EXPECT(rig, "l", SYN(new_source(), 23));
    }
}

static void expect_from_clients(struct rig *rig, const char *fates, uint16_t port)
{
    for (uint32_t i = 0; i < CLIENTS; i++)
        EXPECT(rig, fates, SYN(nth_source(XL_IPV4, 1 << 23 | port << 8 | i), port));
}

static size_t ban_places_used(const struct rig *rig)
{
    const struct slots slots = ledger_slots(rig->limiter, XL_TABLE_BANS);
    size_t used = 0;

    for (uint32_t slot = slots.first; slot < slots.end; slot++)
        used += ledger_is_used(rig->limiter, slot);
    return used;
}

static void forged_bans_lift_no_older_one_and_stop_no_new_one(struct rig *rig, const char *terms)
{
    const struct slots slots = ledger_slots(rig->limiter, XL_TABLE_BANS);
    const uint32_t places = slots.end - slots.first;

    BEGIN(rig, "limit trap 0/s port 23 ban %s\n" SSH, terms);
    expect_from_clients(rig, "l", 23);
    forge_bans(rig, places + places / 4);
    ASSERT_BETWEEN(ban_count(rig), places - CLIENTS, places);
    expect_from_clients(rig, "l", 22);
    EXPECT(rig, "lb", SYN(ip("192.0.2.1"), 23));
    forge_bans(rig, places / 4);
    expect_from_clients(rig, "b", 22);
    expect_from_clients(rig, "b", 23);
    EXPECT(rig, "b", SYN(ip("192.0.2.1"), 23));
    ASSERT_COUNT(stats_of(rig).bans_missed, 0);
    ASSERT_COUNT(forgetful_rules(rig, XL_TABLE_BANS), bit_of(rig, "trap"));
    expect_warning(rig, "rule 'trap' has forgotten bans");
}

static void a_rule_goes_though_its_bans_overflow_those_by_hand(struct rig *rig)
{
    const uint32_t count = XL_MAX_HAND_BANS - SOURCES;
    AUTO_FREE struct hand_ban *by_hand = allocate(count, sizeof(*by_hand));

    for (uint32_t i = 0; i < count; i++)
        by_hand[i] = (struct hand_ban){nth_source(XL_IPV6, 1 << 23 | i), {.end_ms = XL_FOREVER}};
    ASSERT_OK(hand_bans_put(rig->limiter, &(struct hand_bans){by_hand, count}));
    apply(rig, SSH);
    ASSERT_COUNT(ban_count(rig), XL_MAX_HAND_BANS + CLIENTS);
    expect_from_clients(rig, "b", 23);
    EXPECT(rig, "b", SYN(by_hand[0].prefix, 80));
}

static void fill_the_bans(struct rig *rig)
{
    forged_bans_lift_no_older_one_and_stop_no_new_one(rig, "forever");
    apply(rig, SSH);
    ASSERT_COUNT(ban_places_used(rig), CLIENTS);

    /* The rest tries only commands, which no kernel changes. */
    if (is_emulated())
        return;
    forged_bans_lift_no_older_one_and_stop_no_new_one(rig, "1h all");
    a_rule_goes_though_its_bans_overflow_those_by_hand(rig);
}

/* The table has one size, and filling it is slow, so one hook stands for both. */
Test(full_table, of_bans)
{
    rig_run(PROGRAM_XDP, (struct rig_options){.sources = SOURCES}, fill_the_bans);
}

/* Room that a CPU takes ahead changes no limit, and what it does not use comes back. */
#include "harness/rig.h"

enum {
    LIMIT = 5000,
    SENT_EARLY = 1000,
    ALGORITHMS = 4, /* the first of `kinds` */
};

static const char *const kinds[] = {"",          "fixed",       "anchored",       "bucket",
                                    "per total", "per /24,/48", "per destination"};

static uint64_t remaining(const struct rig *rig, struct prefix source)
{
    return budget_of(rig, "busy", source).remaining;
}

static void two_cpus_admit_the_limit_exactly(struct rig *rig, struct prefix source)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        unsigned admitted = 0;

        BEGIN(rig, "limit busy %d/100ms udp %s", LIMIT, kinds[i]);
        for (unsigned turn = 0; turn < 40; turn++) {
            pin_to_cpu(turn % 2);
            admitted += send_many(rig, 37 + turn * 7, UDP(source, 53));
        }
        cr_assert_eq(admitted, LIMIT, "on %s, '%s' admits %u", rig->hook, kinds[i], admitted);
    }
}

static void unused_room_comes_back_in_the_next_tick(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit busy %d/100ms udp anchored", LIMIT);
    pin_to_cpu(0);

    unsigned sent = send_many(rig, SENT_EARLY, UDP(source, 53));

    while (remaining(rig, source) == LIMIT - sent && sent < 2 * SENT_EARLY)
        sent += send_many(rig, 1, UDP(source, 53));
    cr_assert_lt(remaining(rig, source), LIMIT - sent, "nothing is leased");
    wait_ms(rig, 1);
    EXPECT(rig, "+", TCP(source, 80));
    ASSERT_COUNT(remaining(rig, source), LIMIT - sent);
}

/* Each CPU falls silent while the other goes on charging the key. */
static void bursts_on_idle_cpus_cost_what_was_sent(struct rig *rig, struct prefix source)
{
    static const char *const algorithms[] = {"sliding", "fixed", "anchored"};

    for (size_t i = 0; i < ARRAY_SIZE(algorithms); i++) {
        unsigned sent = 0;

        BEGIN(rig, "limit busy %d/s udp %s", 20 * LIMIT, algorithms[i]);
        for (unsigned burst = 0; burst < 60; burst++, wait_ms(rig, 12)) {
            pin_to_cpu(burst % 2);
            sent += send_many(rig, 16, UDP(source, 53));
        }
        for (unsigned cpu = 0; cpu < 2; cpu++) {
            pin_to_cpu(cpu);
            EXPECT(rig, "+", TCP(source, 80));
        }
        ASSERT_COUNT(remaining(rig, source), 20ULL * LIMIT - sent);
    }
}

/* The lease is from before the budget was renewed, by `unban` or by time. */
static void an_old_lease_takes_nothing_from_a_new_budget(struct rig *rig, struct prefix source)
{
    for (size_t i = 0; i < (size_t)2 * ALGORITHMS; i++) {
        BEGIN(rig, "limit busy %d/100ms udp %s", LIMIT, kinds[i / 2]);
        pin_to_cpu(1);
        ASSERT_COUNT(send_many(rig, 16, UDP(source, 53)), 16);
        cr_assert_lt(remaining(rig, source), LIMIT - 16, "nothing is leased");
        if (i % 2)
            unban(rig, source);
        else
            wait_ms(rig, 100);
        pin_to_cpu(0);
        ASSERT_COUNT(send_many(rig, LIMIT + 1, UDP(source, 53)), LIMIT);
        pin_to_cpu(1);
        EXPECT(rig, "l", UDP(source, 53));
    }
}

static void a_lower_limit_or_a_ban_holds_at_once(struct rig *rig, struct prefix source)
{
    pin_to_cpu(0);
    BEGIN(rig, "limit busy %d/100ms udp", LIMIT);
    ASSERT_COUNT(send_many(rig, SENT_EARLY, UDP(source, 53)), SENT_EARLY);
    apply(rig, "limit busy %d/100ms udp", SENT_EARLY + 1);
    EXPECT(rig, "+ll", UDP(source, 53));

    BEGIN(rig, "limit busy %d/100ms udp", LIMIT);
    ASSERT_COUNT(send_many(rig, SENT_EARLY, UDP(source, 53)), SENT_EARLY);
    ban(rig, source, HOUR_MS);
    EXPECT(rig, "b", UDP(source, 53));
}

/* More busy keys than a CPU has leases, so that they take each other's places. */
static void keys_never_spend_each_others_room(struct rig *rig)
{
    enum {
        KEYS = 200,
        EACH = 400
    };
    unsigned admitted[KEYS] = {0};

    BEGIN(rig, "limit busy %dB/100ms udp fixed", 1000 * EACH);
    pin_to_cpu(0);
    for (unsigned round = 0; round <= EACH / 100; round++)
        for (unsigned key = 0; key < KEYS; key++)
            admitted[key] += send_many(rig, 100, UDP(nth_source(XL_IPV4, key), 53, .size = 1000));
    for (unsigned key = 0; key < KEYS; key++)
        ASSERT_COUNT(admitted[key], EACH);
}

/* Or a full table would forget the entries of slower rules in place of this rule's. */
static void a_lease_adds_nothing_to_an_entrys_worth(struct rig *rig)
{
    const struct slots slots = ledger_slots(rig->limiter, XL_TABLE_SOURCES);
    const struct prefix source = ip("192.0.2.1");
    unsigned worth = 0;

    BEGIN(rig, "limit busy %d/100ms udp", LIMIT);
    pin_to_cpu(0);
    EXPECT(rig, "++", UDP(source, 53));
    ASSERT_COUNT(remaining(rig, source), LIMIT - 3);
    for (uint32_t slot = slots.first; slot < slots.end; slot++)
        worth += ledger_priority(rig->limiter, slot)->worth;
    ASSERT_COUNT(worth, 2);
}

ON_BOTH_HOOKS(leases, limits_stay_exact)
{
    a_lease_adds_nothing_to_an_entrys_worth(rig);
    for_each_family(rig, two_cpus_admit_the_limit_exactly);
    for_each_family(rig, unused_room_comes_back_in_the_next_tick);
    for_each_family(rig, bursts_on_idle_cpus_cost_what_was_sent);
    an_old_lease_takes_nothing_from_a_new_budget(rig, ip("192.0.2.1"));
    for_each_family(rig, a_lower_limit_or_a_ban_holds_at_once);
    keys_never_spend_each_others_room(rig);
}

/*
 * Floods of forged sources against a small table. The limiter's hash has a random seed, so each
 * bound here lies far beyond what chance can reach.
 */
#include "harness/forged.h"

enum {
    SOURCES = 1024,
    GUARD_RATE = 500,
    FLOOD_A_MS = 12,
    CLIENTS = 100,
};

static void the_guard_admits_half_the_table_and_then_its_rate(struct rig *rig)
{
    BEGIN(rig, "limit dns 20/s udp port 53\nguard newcomers %d/s", GUARD_RATE);
    ASSERT_BETWEEN(flood(rig, 1, SOURCES), SOURCES / 2, SOURCES / 2 + 10);
    ASSERT_BETWEEN(flood(rig, 1000, FLOOD_A_MS), GUARD_RATE - 1, 1000 * FLOOD_A_MS / 10);
    cr_assert_gt(stats_of(rig).newcomers.packets, 10000);

    /* What no rule matches is none of the guard's business. */
    for (unsigned i = 0; i < CLIENTS; i++)
        EXPECT(rig, "+", UDP(new_source(), 54));
}

static void clients_get_through_and_abusers_do_not(struct rig *rig)
{
    const struct prefix known = new_source(), early = new_source(), late = new_source();
    struct prefix clients[CLIENTS];
    unsigned first_tries = 0, second_tries = 0, by_early = 0, by_late = 0;

    next_day(rig);
    EXPECT(rig, "+", UDP(known, 53));
    by_early += send_many(rig, 30, UDP(early, 53));
    flood(rig, 1, SOURCES);
    for (unsigned step = 0; step < 2 * CLIENTS - 1; step++) {
        flood(rig, 10, FLOOD_A_MS);
        if (step % 10 == 0)
            EXPECT(rig, "+", UDP(known, 53));
        by_early += send_many(rig, 2, UDP(early, 53));
        by_late += send_many(rig, 2, UDP(late, 53));
        if (step < CLIENTS) {
            clients[step] = new_source();
            first_tries += send_frame(rig, UDP(clients[step], 53)) == PASSED;
        } else {
            second_tries += send_frame(rig, UDP(clients[step - CLIENTS], 53)) == PASSED;
        }
    }
    ASSERT_BETWEEN(first_tries, 0, CLIENTS / 10);
    ASSERT_BETWEEN(second_tries, 95, CLIENTS);
    ASSERT_COUNT(by_early, 40);
    ASSERT_COUNT(by_late, 40);
}

/* As when a SYN is followed by data, which a rule of its own counts. */
static void a_known_client_loses_nothing_under_another_rule(struct rig *rig)
{
    const char *rules = "limit syn 5/h connections port 80\nlimit dns 20/s udp port 53\n"
                        "limit net 9/s udp port 123 per /24,/48\nguard newcomers 1/h";
    const struct prefix clients[] = {ip("192.0.2.1"), ip("2001:db8:ffff:1::1")};

    BEGIN(rig, "%s", rules);
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        EXPECT(rig, "+", SYN(clients[i], 80));
    EXPECT(rig, "+", UDP(ip("192.0.2.2"), 123));
    flood(rig, 1, SOURCES);
    apply(rig, "%s\nlimit rest 2/s otherwise\nlimit ssh 2/s port 22\nlimit slow 2/h port 22",
          rules);
    wait_ms(rig, MINUTE_MS);
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        EXPECT(rig, "+", UDP(clients[i], 123));
        EXPECT(rig, "+", TCP(clients[i], 80));
        EXPECT(rig, "+", TCP(clients[i], 22));
    }

    /* A network's entry vouches for none of its addresses. */
    cr_assert(budget_of(rig, "net", ip("192.0.2.3")).tracked);
    EXPECT(rig, "n+", TCP(ip("192.0.2.3"), 22));
}

/* Enough sources come and go to replace every fingerprint three times over. */
static void a_client_stays_known_while_it_sends(struct rig *rig)
{
    const char *rules = "limit web 9/s port 80\nlimit dns 9/s port 53\nlimit ssh 9/s port 22";
    const struct prefix client = new_source();

    BEGIN(rig, "%s\nguard newcomers off", rules);
    for (unsigned step = 0; step < scaled(24 * SOURCES / 128, 1); step++) {
        flood(rig, 1, 128);
        wait_ms(rig, 5 * SECOND_MS);
        EXPECT(rig, "+", UDP(client, 80));
    }
    apply(rig, "%s\nguard newcomers 1/h", rules);
    for (unsigned step = 0; step < 5; step++) {
        flood(rig, 1, 128);
        wait_ms(rig, 5 * SECOND_MS);
        EXPECT(rig, "+", UDP(client, 80));
    }
    ASSERT_BETWEEN(flood(rig, 1, CLIENTS), 0, CLIENTS / 10);
    EXPECT(rig, "+", UDP(client, 22));
}

static void a_burst_fills_half_the_table_under_any_number_of_rules(struct rig *rig)
{
    BEGIN(rig, "limit a 9/s\nlimit b 9/s\nlimit c 9/s\nlimit d 9/s\nguard newcomers %d/s",
          GUARD_RATE);

    /* The last sixteenth of the burst, like the rate, goes by sources. */
    ASSERT_BETWEEN(flood(rig, 1, SOURCES), SOURCES / 8, SOURCES / 8 + SOURCES / 32 + 10);
    ASSERT_BETWEEN(flood(rig, 200, 2), GUARD_RATE / 5 - 1, GUARD_RATE / 5 + 10);
}

static void retries_past_the_rate_are_held_by_wider_rules(struct rig *rig)
{
    unsigned passed = 0;

    BEGIN(rig, "limit dns 20/s\nlimit all 2000/s per total\nguard newcomers %d/s", GUARD_RATE);
    for (unsigned i = 0; i < 3000; i++)
        passed += send_many(rig, 2, UDP(new_source(), 53));
    ASSERT_COUNT(passed, 2000);
}

static void a_closed_rule_refuses_before_the_guard(struct rig *rig)
{
    BEGIN(rig, "limit each 9/s\nlimit net 1/h port 123 per /24,/48\nlimit trap 0/s port 23\n"
               "guard newcomers 1/h");
    exhaust_guard(rig);
    EXPECT(rig, "l", UDP(ip("198.51.100.3"), 23));
    ASSERT_TEXT(refuser(rig), "trap");
    EXPECT(rig, "n+l", UDP(ip("203.0.113.1"), 123));
}

static void a_new_rate_holds_at_once(struct rig *rig)
{
    BEGIN(rig, "limit dns 9/s\nguard newcomers 1/day");
    exhaust_guard(rig);
    apply(rig, "limit dns 9/s\nguard newcomers 1000/s");
    wait_ms(rig, 10);
    ASSERT_COUNT(flood(rig, 1, 10), 10);
}

static void control_traffic_has_a_gate_of_its_own(struct rig *rig)
{
    BEGIN(rig, "limit all 20/s\nguard newcomers %d/s", GUARD_RATE);
    flood(rig, 1, SOURCES);
    for (unsigned i = 0; i < CLIENTS; i++)
        EXPECT(rig, "+", ICMP(new_source(), 3));
}

static void what_needs_no_entry_is_never_guarded(struct rig *rig)
{
    static const char *const policies[] = {
        "# nothing",
        "limit dns 20/s observe",
        "limit all 1M/s per total",
        "limit dns 20/s\nallow 0.0.0.0/0 ::/0",
    };

    for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
        BEGIN(rig, "%s\nguard newcomers 1/s", policies[i]);
        ASSERT_COUNT(flood(rig, 1, SOURCES), SOURCES);
    }
}

ON_BOTH_HOOKS(floods, the_newcomers_guard, .sources = SOURCES)
{
    the_guard_admits_half_the_table_and_then_its_rate(rig);
    clients_get_through_and_abusers_do_not(rig);
    a_burst_fills_half_the_table_under_any_number_of_rules(rig);
    a_closed_rule_refuses_before_the_guard(rig);
    a_new_rate_holds_at_once(rig);
    retries_past_the_rate_are_held_by_wider_rules(rig);
    control_traffic_has_a_gate_of_its_own(rig);
    what_needs_no_entry_is_never_guarded(rig);
    a_known_client_loses_nothing_under_another_rule(rig);
    a_client_stays_known_while_it_sends(rig);
}

/* Later fragments, which show no ports. */
#include "harness/rig.h"

enum {
    FRAGMENT_BYTES = 1200,
    LATER_FRAGMENTS = 4,
    FRAGMENTS = 1 + LATER_FRAGMENTS,
    ORPHAN_BURST = 512,
    ORPHANS_A_SECOND = 8,
};

#define FIRST(source, port, id, ...)                                                               \
    UDP(source, port, .fragment = FIRST_FRAGMENT, .datagram = (id), __VA_ARGS__)
#define LATER(source, id, ...)                                                                     \
    UDP(source, 0, .fragment = LATER_FRAGMENT, .datagram = (id), __VA_ARGS__)

enum order {
    IN_ORDER,
    LAST_FIRST,
};

/* Returns how many of its fragments pass. Only the later ones state `next_header`. */
static unsigned send_datagram(struct rig *rig, struct frame whole, enum order order)
{
    static uint16_t datagrams;
    unsigned passed = 0;

    whole.datagram = ++datagrams;
    whole.size = FRAGMENT_BYTES;
    for (unsigned i = 0; i < FRAGMENTS; i++) {
        const unsigned place = order == IN_ORDER ? i : LATER_FRAGMENTS - i;
        struct frame piece = whole;

        piece.fragment = place ? LATER_FRAGMENT : FIRST_FRAGMENT;
        piece.fragment_offset = place * FRAGMENT_BYTES;
        piece.more_fragments = place < LATER_FRAGMENTS;
        piece.next_header = place ? whole.next_header : 0;
        piece.is_reply &= !place;
        passed += send_frame(rig, piece) == PASSED;
    }
    return passed;
}

static void they_share_the_fate_of_their_first(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit dns 9/s udp port 53\nlimit rest 0/s otherwise");
    EXPECT(rig, "+", FIRST(source, 53, 7));
    EXPECT(rig, "l", FIRST(source, 54, 8));
    wait_ms(rig, SECOND_MS);
    EXPECT(rig, "++", LATER(source, 7));
    EXPECT(rig, "l", LATER(source, 8));
    ASSERT_TEXT(refuser(rig), "rest");
    EXPECT(rig, "l", LATER(nth_source(source.family, 1), 7));
    ASSERT_COUNT(send_datagram(rig, UDP(source, 50000, .is_reply = true), IN_ORDER), FRAGMENTS);

    /* The identification comes round again. */
    EXPECT(rig, "+", FIRST(source, 53, 8));
    EXPECT(rig, "+", LATER(source, 8));
    EXPECT(rig, "l", FIRST(source, 54, 8));
    EXPECT(rig, "l", LATER(source, 8));
    wait_ms(rig, MINUTE_MS);
    EXPECT(rig, "l", LATER(source, 7));
}

static void a_datagram_is_one_packet_to_a_rule_with_ports(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit dns 2/s udp port 53 ban 1h after 2\nlimit size 1MB/h udp port 53");
    for (unsigned i = 0; i < 3; i++)
        ASSERT_COUNT(send_datagram(rig, UDP(source, 53), IN_ORDER), i < 2 ? FRAGMENTS : 0);
    ASSERT_COUNT(budget_of(rig, "size", source).remaining,
                 1000000 - 2 * FRAGMENTS * FRAGMENT_BYTES);
    ASSERT_COUNT(ban_count(rig), 0);
}

static void reflections_get_nothing_in(struct rig *rig, struct prefix client)
{
    unsigned reflected = 0, whole = 0;

    BEGIN(rig, "limit reflected 0/s udp sport 53,123\nlimit game 1000/s udp port 27015");
    for (unsigned i = 0; i < 40; i++) {
        for (unsigned j = 0; j < scaled(50, 1); j++)
            reflected += send_datagram(
                rig, UDP(nth_source(client.family, 50 * i + j), 27015, .source_port = 53),
                IN_ORDER);
        whole += send_datagram(rig, UDP(client, 27015), i % 2 ? IN_ORDER : LAST_FIRST) == FRAGMENTS;
        wait_ms(rig, 10);
    }
    ASSERT_COUNT(reflected, 0);
    ASSERT_COUNT(whole, 40);
}

/* 1.2 MB in a second. A receiver takes the protocol from the first fragment alone. */
static void another_next_header_escapes_nothing(struct rig *rig, enum order order)
{
    const struct frame datagram = UDP(ip("2001:db8::1"), 53, .next_header = IPPROTO_TCP);
    unsigned whole = 0, in_vain = 0;

    BEGIN(rig, "limit bulk 20kB/s udp");
    for (unsigned i = 0; i < 200; i++) {
        const unsigned passed = send_datagram(rig, datagram, order);

        whole += passed == FRAGMENTS;
        in_vain += passed % FRAGMENTS;
        wait_ms(rig, 5);
    }

    /* The burst and a second's worth are 40 kB. Orphans use up their total before the last of it.
     */
    ASSERT_COUNT(whole, order == IN_ORDER ? 7 : 6);
    ASSERT_BETWEEN(in_vain, 0,
                   order == IN_ORDER ? 0 : ORPHAN_BURST + ORPHANS_A_SECOND + 2 * FRAGMENTS);
}

static void small_firsts_open_the_way_for_one_datagram(struct rig *rig, struct prefix source)
{
    const uint64_t before = stats_of(rig).passed_bytes;

    /* Where one record replaces another, the guard must not let the orphans in. */
    BEGIN(rig, "limit bulk 20kB/s udp port 53\nguard fragments 1/h");
    EXPECT(rig, "+f", LATER(source, 100, .size = 100));
    for (unsigned id = 0; id < 100; id++)
        EXPECT(rig, "+", FIRST(source, 53, id, .size = 100));
    for (unsigned id = 0; id < 100; id++)
        send_many(rig, 4, LATER(source, id, .size = 1000));
    ASSERT_COUNT(stats_of(rig).passed_bytes - before, 100 + 20000 + 66000);
}

static void replies_arrive_in_any_order(struct rig *rig, struct prefix peer)
{
    const unsigned count = scaled(4000, 150);
    unsigned passed = 0;

    BEGIN(rig, "limit rest 100/s otherwise\nguard fragments 100/s");
    for (unsigned i = 0; i < count; i++, wait_ms(rig, 2))
        passed += send_datagram(rig, UDP(peer, 50000, .is_reply = true), LAST_FIRST);
    ASSERT_COUNT(passed, 1LL * count * FRAGMENTS);
}

static void no_first_follows_a_refused_orphan(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit dns 9/s udp port 53\nguard fragments 0/s");
    ASSERT_COUNT(send_datagram(rig, UDP(source, 53), LAST_FIRST), 0);

    /* A forger cannot use that against datagrams that are yet to come. */
    for (unsigned id = 200; id < 300; id++)
        EXPECT(rig, "f", LATER(source, id));
    EXPECT(rig, "+", FIRST(source, 53, 250));
    EXPECT(rig, "+", LATER(source, 250));
}

static void orphans_are_held_for_each_source(struct rig *rig, struct prefix source)
{
    const struct frame orphan = LATER(source, 1);

    BEGIN(rig, "limit dns 1/s udp port 53\nguard fragments 3/s");
    EXPECT(rig, "+++f", orphan);
    EXPECT(rig, "+", LATER(nth_source(source.family, 1), 1));
    EXPECT(rig, source.family == XL_IPV4 ? "+++++" : "fffff",
           TCP(source, 53, .fragment = LATER_FRAGMENT));
    apply(rig, "limit dns 1/s udp port 53\nguard fragments off");
    EXPECT(rig, "+++++", orphan);
    apply(rig, "limit dns 1/s udp port 53 observe\nguard fragments 3/s");
    EXPECT(rig, "+++++", orphan);
    apply(rig, "limit all 5/s udp");
    EXPECT(rig, "+++++l", orphan);
}

static unsigned send_orphans(struct rig *rig, enum xl_family family, unsigned count)
{
    unsigned passed = 0;

    for (unsigned i = 0; i < count; i++)
        passed += send_frame(rig, LATER(nth_source(family, i), i)) == PASSED;
    return passed;
}

static void orphans_are_held_in_total(struct rig *rig, struct prefix client)
{
    BEGIN(rig, "limit dns 1000/s udp port 53");

    /* These are only early, and take nothing from the total for good. */
    for (unsigned i = 0; i < scaled(300, 10); i++)
        ASSERT_COUNT(send_datagram(rig, UDP(client, 53), LAST_FIRST), FRAGMENTS);
    ASSERT_COUNT(send_orphans(rig, client.family, ORPHAN_BURST + 50), ORPHAN_BURST);
    ASSERT_COUNT(send_datagram(rig, UDP(client, 53), IN_ORDER), FRAGMENTS);
    wait_ms(rig, SECOND_MS);
    ASSERT_COUNT(send_orphans(rig, client.family, 50), ORPHANS_A_SECOND);
}

ON_BOTH_HOOKS(fragments, follow_their_first_or_a_guard)
{
    for_each_family(rig, they_share_the_fate_of_their_first);
    for_each_family(rig, a_datagram_is_one_packet_to_a_rule_with_ports);
    for_each_family(rig, reflections_get_nothing_in);
    another_next_header_escapes_nothing(rig, IN_ORDER);
    another_next_header_escapes_nothing(rig, LAST_FIRST);
    for_each_family(rig, small_firsts_open_the_way_for_one_datagram);
    for_each_family(rig, replies_arrive_in_any_order);
    for_each_family(rig, no_first_follows_a_refused_orphan);
    for_each_family(rig, orphans_are_held_for_each_source);
    for_each_family(rig, orphans_are_held_in_total);
}

/* Control traffic and later fragments: what rules must not or cannot hold. */
#include "harness/rig.h"

static void expect_control_traffic(struct rig *rig, const char *fate)
{
    static const uint8_t errors[] = {3, 11, 12};
    const struct prefix router = ip("192.0.2.1"), router6 = ip("2001:db8::1"), link = ip("fe80::1");

    for (size_t i = 0; i < ARRAY_SIZE(errors); i++)
        EXPECT(rig, fate, ICMP(router, errors[i]));
    for (uint8_t type = 1; type <= 4; type++)
        EXPECT(rig, fate, ICMP(router6, type));
    for (uint8_t type = 130; type <= 132; type++)
        EXPECT(rig, fate, ICMP(link, type, .hop_limit = 1, .options = 1));
    for (uint8_t type = 133; type <= 137; type++)
        EXPECT(rig, fate, ICMP(type % 2 ? router6 : link, type, .hop_limit = 255));
    EXPECT(rig, fate, ICMP(ip("::"), 135, .hop_limit = 255));
    EXPECT(rig, fate, ICMP(ip("::"), 143, .hop_limit = 1, .options = 1));
    EXPECT(rig, fate, FRAME(router, .protocol = IPPROTO_IGMP, .hop_limit = 1, .options = 1));
    EXPECT(rig, fate, UDP(router, 68, .source_port = 67));
    EXPECT(rig, fate, UDP(link, 546, .source_port = 547));
}

static void expect_lookalikes(struct rig *rig, const char *fate)
{
    const struct prefix far = ip("192.0.2.1"), far6 = ip("2001:db8::1");

    EXPECT(rig, fate, PING(far));
    EXPECT(rig, fate, PING(far6));
    EXPECT(rig, fate, ICMP(far, 5));
    EXPECT(rig, fate, ICMP(far, 135, .hop_limit = 255));
    EXPECT(rig, fate, ICMP(far, 3, .fragment = LATER_FRAGMENT));
    EXPECT(rig, fate, ICMP(far6, 11));
    EXPECT(rig, fate, ICMP(far6, 135, .hop_limit = 254));
    EXPECT(rig, fate, ICMP(far6, 130, .hop_limit = 1));
    EXPECT(rig, fate, FRAME(far, .protocol = IPPROTO_IGMP));
    EXPECT(rig, fate, UDP(far, 53, .source_port = 67));
    EXPECT(rig, fate, UDP(far, 68));
    EXPECT(rig, fate, UDP(far6, 546));
    EXPECT(rig, fate, TCP(far, 68, .source_port = 67));
}

static void control_traffic_skips_rules_and_bans(struct rig *rig)
{
    BEGIN(rig, "limit all 0/s");
    expect_control_traffic(rig, "++");
    expect_lookalikes(rig, "l");
    ban(rig, ip("0.0.0.0/0"), HOUR_MS);
    ban(rig, ip("::/0"), HOUR_MS);
    expect_control_traffic(rig, "++");
    expect_lookalikes(rig, "b");
    apply(rig, "deny 0.0.0.0/0 ::/0");
    expect_control_traffic(rig, "d");
}

static void the_control_guard_holds_each_source(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit all 0/s");
    ASSERT_COUNT(send_many(rig, 1100, ICMP(source, 3)), 1000);
    EXPECT(rig, "c", ICMP(source, 3));
    EXPECT(rig, "+", ICMP(nth_source(source.family, 1), 3));
    wait_ms(rig, 2);
    EXPECT(rig, "++c", ICMP(source, 3));
    apply(rig, "limit all 0/s\nguard control off");
    EXPECT(rig, "+++", ICMP(source, 3));

    BEGIN(rig, "limit web 0/s tcp\nlimit watch 0/s observe\nguard control 2/s");
    EXPECT(rig, "+++++", ICMP(source, 3));
    ban(rig, source, HOUR_MS);
    EXPECT(rig, "++c", ICMP(source, 3));
}

static void a_noisy_neighbour_does_not_silence_the_router(struct rig *rig)
{
    BEGIN(rig, "limit all 0/s\nguard control 2/s");
    EXPECT(rig, "++c", ICMP(ip("fe80::bad"), 135, .hop_limit = 255));
    EXPECT(rig, "++c", ICMP(ip("fe80::1"), 134, .hop_limit = 255));
}

static void the_fragments_guard_stands_in_for_port_rules(struct rig *rig, struct prefix source)
{
    const struct frame later = UDP(source, 53, .fragment = LATER_FRAGMENT);

    BEGIN(rig, "limit dns 1/s udp port 53\nguard fragments 3/s");
    EXPECT(rig, "+l", UDP(source, 53, .fragment = FIRST_FRAGMENT));
    EXPECT(rig, "+++f", later);
    EXPECT(rig, "+", UDP(nth_source(source.family, 1), 53, .fragment = LATER_FRAGMENT));
    EXPECT(rig, "+++++", TCP(source, 53, .fragment = LATER_FRAGMENT));
    apply(rig, "limit dns 1/s udp port 53\nguard fragments off");
    EXPECT(rig, "+++++", later);
    apply(rig, "limit dns 1/s udp port 53 observe\nguard fragments 3/s");
    EXPECT(rig, "+++++", later);
    apply(rig, "limit all 5/s udp\nguard fragments 3/s");
    EXPECT(rig, "+++++l", later);

    BEGIN(rig, "limit dns 1/s udp port 53");
    ASSERT_COUNT(send_many(rig, 10100, later), 10000);
}

static void fragments_follow_their_first(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit dns 9/s udp port 53\nlimit rest 0/s otherwise");
    EXPECT(rig, "+", UDP(source, 53, .fragment = FIRST_FRAGMENT, .datagram = 7));
    EXPECT(rig, "l", UDP(source, 54, .fragment = FIRST_FRAGMENT, .datagram = 8));
    wait_ms(rig, SECOND_MS);
    EXPECT(rig, "++", UDP(source, 0, .fragment = LATER_FRAGMENT, .datagram = 7));
    EXPECT(rig, "l", UDP(source, 53, .fragment = LATER_FRAGMENT, .datagram = 8));
    EXPECT(rig, "l",
           UDP(nth_source(source.family, 1), 0, .fragment = LATER_FRAGMENT, .datagram = 7));
    wait_ms(rig, MINUTE_MS);
    EXPECT(rig, "l", UDP(source, 0, .fragment = LATER_FRAGMENT, .datagram = 7));
}

ON_BOTH_HOOKS(guards, control_traffic_and_fragments)
{
    control_traffic_skips_rules_and_bans(rig);
    for_each_family(rig, the_control_guard_holds_each_source);
    a_noisy_neighbour_does_not_silence_the_router(rig);
    for_each_family(rig, the_fragments_guard_stands_in_for_port_rules);
    for_each_family(rig, fragments_follow_their_first);
}

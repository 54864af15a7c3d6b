/* Observing, and answering with resets. */
#include <linux/if_ether.h>

#include "harness/sent_back.h"

static void an_observing_rule_only_counts(struct rig *rig)
{
    const struct prefix source = ip("192.0.2.1");

    BEGIN(rig, "limit trial 2/s observe\nlimit real 5/s\nlimit none 0/s observe");
    EXPECT(rig, "+++++ll", UDP(source, 53, .size = 100));
    ASSERT_COUNT(counters_of(rig, "trial").passed.packets, 2);
    ASSERT_COUNT(counters_of(rig, "trial").observed.packets, 3);
    ASSERT_COUNT(counters_of(rig, "trial").observed.bytes, 300);
    ASSERT_COUNT(counters_of(rig, "trial").dropped.packets, 0);
    ASSERT_COUNT(counters_of(rig, "none").observed.packets, 5);
    ASSERT_COUNT(stats_of(rig).observed.packets, 5);
    apply(rig, "limit trial 2/s");
    EXPECT(rig, "l", UDP(source, 53));
}

static void an_observing_policy_drops_nothing(struct rig *rig)
{
    const char *policy = "deny 198.51.100.1\nlimit web 2/s reject ban 1h\nguard control 1/s";
    const uint64_t observed = stats_of(rig).observed.packets;

    BEGIN(rig, "observe\n%s", policy);
    ban(rig, ip("198.51.100.2"), HOUR_MS);
    EXPECT(rig, "++ooo", SYN(ip("192.0.2.1"), 80));
    EXPECT(rig, "o", SYN(ip("198.51.100.1"), 80));
    EXPECT(rig, "o", SYN(ip("198.51.100.2"), 80));
    EXPECT(rig, "+o", ICMP(ip("192.0.2.1"), 3));
    ASSERT_COUNT(stats_of(rig).observed.packets, observed + 6);
    ASSERT_COUNT(counters_of(rig, "web").observed.packets, 3);
    ASSERT_COUNT(ban_count(rig), 1);
    apply(rig, "%s", policy);
    EXPECT(rig, "Rb", SYN(ip("192.0.2.1"), 80));
    EXPECT(rig, "d", SYN(ip("198.51.100.1"), 80));
}

static void expect_reset(struct rig *rig, struct frame syn)
{
    EXPECT(rig, "R", syn);
    assert_sent_back(rig, syn, TH_RST | TH_ACK);
    ASSERT_COUNT(acknowledged(rig), SEQUENCE + 1);
}

static void resets_are_valid(struct rig *rig, struct prefix source)
{
    expect_reset(rig, SYN(source, 80));
    expect_reset(rig, SYN(source, 80, .tags = 2));
    expect_reset(rig, SYN(source, 80, .pppoe = true, .size = 100));
    expect_reset(rig, SYN(source, 80, .pppoe = true, .tags = 1));
    expect_reset(rig, SYN(source, 80, .options = 3, .hop_limit = 1));
    expect_reset(rig, SYN(source, 80, .size = 1001));
    for (uint32_t i = 1; i <= scaled(200, 10); i++)
        expect_reset(rig, SYN(nth_source(source.family, i * 83001), i * 327, .source_port = ~i));
}

static void only_unicast_syns_are_answered(struct rig *rig, struct prefix source)
{
    const bool is_ipv4 = source.family == XL_IPV4;
    const char *group = is_ipv4 ? "224.0.0.1" : "ff02::1";

    EXPECT(rig, "l", TCP(source, 80));
    EXPECT(rig, "l", TCP(source, 80, .tcp_flags = TH_SYN | TH_ACK));
    EXPECT(rig, "l", TCP(source, 80, .tcp_flags = TH_SYN | TH_RST));
    EXPECT(rig, "l", UDP(source, 80));
    EXPECT(rig, "l", SYN(source, 80, .cut = 2));
    EXPECT(rig, "l", SYN(source, 80, .to = group));
    EXPECT(rig, "l", SYN(source, 80, .broadcast = true));
    EXPECT(rig, "l", SYN(ip(group), 80));
    EXPECT(rig, "l", SYN(ip(is_ipv4 ? "0.0.0.0" : "::"), 80));
    EXPECT(rig, "l", SYN(ip(is_ipv4 ? "127.0.0.2" : "::1"), 80));
    EXPECT(rig, "l", SYN(source, 80, .to = is_ipv4 ? "127.0.0.1" : "::1"));
    EXPECT(rig, "l", SYN(source, 80, .to_address = source));
}

static void the_host_is_not_answered(struct rig *rig, struct prefix source)
{
    const struct prefix own = nth_source(source.family, 1 << 21);

    EXPECT(rig, "R", SYN(own, 80));
    send_out(rig, UDP(own, 53, .to_address = source));
    EXPECT(rig, "l", SYN(own, 80));

    /* The address moves to another host, which connects from it. */
    apply(rig, "limit closed 0/s port 80 reject");
    ASSERT_COUNT(shake_hands(rig, SYN(own, 81)), PASSED);
    EXPECT(rig, "R", SYN(own, 80));
    apply(rig, "limit closed 0/s reject");
}

static void only_stations_behind_the_link_answer(struct rig *rig, struct prefix source)
{
    const uint64_t guest = 0x020000007700 + source.family;
    const struct frame syn = SYN(source, 80, .to_mac = guest);
    const struct frame arp = FRAME(source, .ether_type = ETH_P_ARP, .from_mac = guest);

    EXPECT(rig, "l", syn);
    send_out(rig, arp);
    expect_reset(rig, syn);
    wait_ms(rig, 11 * MINUTE_MS);
    EXPECT(rig, "l", syn);

    /* It moves to another host, and says so from there. */
    send_out(rig, arp);
    EXPECT(rig, "R", syn);
    EXPECT(rig, "+", arp);
    EXPECT(rig, "l", syn);
}

static unsigned resets_among(struct rig *rig, unsigned syns)
{
    unsigned resets = 0;

    for (unsigned i = 0; i < syns; i++)
        resets += send_frame(rig, SYN(nth_source(i % 2, i), i % 2 ? 80 : 443)) == RESET;
    return resets;
}

static void resets_are_held_to_1000_a_second_in_all(struct rig *rig)
{
    BEGIN(rig, "limit http 0/s port 80 reject\nlimit https 0/s port 443 reject");
    ASSERT_COUNT(resets_among(rig, 1200), 1000);
    wait_ms(rig, 999);
    ASSERT_COUNT(resets_among(rig, 10), 0);
    wait_ms(rig, 1);
    ASSERT_COUNT(resets_among(rig, 1200), 1000);
}

ON_BOTH_HOOKS(actions, observe_and_reject)
{
    an_observing_rule_only_counts(rig);
    an_observing_policy_drops_nothing(rig);
    BEGIN(rig, "limit closed 0/s reject");
    for_each_family(rig, resets_are_valid);
    for_each_family(rig, only_unicast_syns_are_answered);
    for_each_family(rig, the_host_is_not_answered);
    for_each_family(rig, only_stations_behind_the_link_answer);
    resets_are_held_to_1000_a_second_in_all(rig);

    BEGIN(rig, "limit web 2/s connections reject unverified");
    EXPECT(rig, "++RRR", SYN(ip("192.0.2.1"), 80));
    expect_reset(rig, SYN(ip("192.0.2.1"), 443, .source_port = 1234));
}

ON_BOTH_HOOKS(actions, reject_with_no_ethernet_header, .no_ethernet = true)
{
    BEGIN(rig, "limit closed 0/s reject");
    for_each_family(rig, resets_are_valid);
}

/* Every way to dress a packet up, and none that gets it past a rule. */
#include <linux/if_ether.h>

#include "harness/rig.h"

#define CLOSED_PORTS "limit dns 0/s udp port 53\nlimit ssh 0/s connections port 22"

static void expect_seen_through(struct rig *rig, struct frame dressed)
{
    static const struct {
        uint8_t protocol, tcp_flags;
        uint16_t port;
        const char *fate;
    } cases[] = {
        {IPPROTO_UDP, 0, 53, "l"},      {IPPROTO_UDP, 0, 54, "+"},
        {IPPROTO_TCP, TH_SYN, 22, "l"}, {IPPROTO_TCP, TH_SYN, 53, "+"},
        {IPPROTO_TCP, TH_ACK, 22, "+"}, {IPPROTO_UDP, 0, 53 << 8, "+"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        dressed.protocol = cases[i].protocol;
        dressed.tcp_flags = cases[i].tcp_flags;
        dressed.port = cases[i].port;
        EXPECT(rig, cases[i].fate, dressed);
        ASSERT_COUNT(rig->result.seen.bytes, rig->sent.ip_bytes);
        ASSERT_COUNT(rig->result.seen.family, dressed.from.family);
        ASSERT_COUNT(address_compare(rig->result.seen.source, dressed.from.address), 0);
    }
}

static void tags_and_options_change_nothing(struct rig *rig, struct prefix source)
{
    static const uint8_t tags[] = {0, 1, 2, 8};

    for (size_t i = 0; i < (rig->options.no_ethernet ? 1 : ARRAY_SIZE(tags)); i++) {
        for (unsigned options = 0; options <= (source.family == XL_IPV4 ? 10 : 8); options++)
            expect_seen_through(rig, FRAME(source, .tags = tags[i], .options = options));
        expect_seen_through(rig, FRAME(source, .tags = tags[i], .padding = 18));
        expect_seen_through(rig, FRAME(source, .tags = tags[i], .size = 9000));
        expect_seen_through(rig, FRAME(source, .tags = tags[i], .fragment = ATOMIC_FRAGMENT));
        expect_seen_through(rig, FRAME(source, .options = 2, .fragment = FIRST_FRAGMENT));
    }
}

static void a_pppoe_session_changes_nothing(struct rig *rig, struct prefix source)
{
    for (uint8_t tags = 0; tags <= 2; tags++) {
        expect_seen_through(rig, FRAME(source, .pppoe = true, .tags = tags));
        expect_seen_through(rig,
                            FRAME(source, .pppoe = true, .tags = tags, .options = 2, .padding = 9));
    }
}

/* Padding holds the rest of the header here, as it would for a sender that tried this. */
static void a_cut_header_matches_any_port(struct rig *rig, struct prefix source)
{
    for (uint8_t cut = 1; cut <= 20; cut++) {
        if (cut <= 8 && (cut < 8 || source.family == XL_IPV4))
            EXPECT(rig, "l", UDP(source, 54, .cut = cut, .padding = 30));
        if (cut <= 8)
            EXPECT(rig, "l", UDP(source, 54, .missing = cut));
        EXPECT(rig, "l", TCP(source, 80, .cut = cut));
        EXPECT(rig, "l", TCP(source, 80, .cut = cut, .fragment = FIRST_FRAGMENT, .padding = 30));
        EXPECT(rig, "l", TCP(source, 80, .missing = cut, .options = 1));
    }
    EXPECT(rig, "+", ICMP(source, 8, .cut = 4));
    EXPECT(rig, "+", UDP(source, 54, .size = 200, .missing = 100));
}

static void an_endless_chain_matches_any_protocol(struct rig *rig)
{
    const struct prefix source = ip("2001:db8::1");

    EXPECT(rig, "l", UDP(source, 54, .options = 9));
    EXPECT(rig, "l", ICMP(source, 128, .options = 80));
    EXPECT(rig, "l", ICMP(source, 135, .options = 9, .hop_limit = 255));
    EXPECT(rig, "l", ICMP(source, 128, .options = 2, .cut = 20));
}

static void hidden_ports_do_not_escape_otherwise(struct rig *rig)
{
    BEGIN(rig, "limit web 1M/s tcp port 80\nlimit rest 1/s otherwise");
    EXPECT(rig, "+++", TCP(ip("192.0.2.1"), 80));
    EXPECT(rig, "+ll", TCP(ip("192.0.2.1"), 81, .cut = 10));
    EXPECT(rig, "+ll", TCP(ip("2001:db8::1"), 81, .options = 9));
}

static void what_is_not_ip_passes(struct rig *rig)
{
    static const uint16_t types[] = {ETH_P_ARP, ETH_P_LLDP,     ETH_P_SLOW,
                                     ETH_P_PAE, ETH_P_PPP_DISC, 46};

    BEGIN(rig, "limit all 0/s\ndeny 0.0.0.0/0 ::/0");
    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        for (uint8_t tags = 0; tags <= 2; tags++) {
            EXPECT(rig, "+", UDP(ip("192.0.2.1"), 53, .ether_type = types[i], .tags = tags));
            cr_assert(!rig->result.seen.is_ip);
        }
    }

    /* LCP and IPCP, which keep a PPPoE session up. */
    EXPECT(rig, "+", UDP(ip("192.0.2.1"), 53, .pppoe = true, .ether_type = 0xc021));
    EXPECT(rig, "+", UDP(ip("192.0.2.1"), 53, .pppoe = true, .ether_type = 0x8021));
}

/* What lies under the tags is unknown, so all of it counts as bytes. */
static void expect_buried(struct rig *rig, const char *fate)
{
    EXPECT(rig, fate, UDP(ip("192.0.2.1"), 53, .tags = 9));
    if (*fate == MALFORMED) {
        rig->tally.dropped_bytes += TAG_SIZE;
        rig->tally.malformed.bytes += TAG_SIZE;
    } else {
        rig->tally.passed_bytes += TAG_SIZE;
    }
}

static void too_many_tags_get_past_nothing(struct rig *rig)
{
    BEGIN(rig, "limit web 1M/s tcp port 80");
    expect_buried(rig, "m");
    apply(rig, "deny 198.51.100.1");
    expect_buried(rig, "m");
    apply(rig, "limit watch 0/s observe\nlimit api 0/s requests");
    expect_buried(rig, "+");
    ban(rig, ip("198.51.100.1"), MINUTE_MS);
    expect_buried(rig, "m");
}

/* XDP runs before packets are merged. */
static void merged_packets_count_as_their_segments(struct rig *rig, struct prefix source)
{
    const uint32_t headers = source.family == XL_IPV4 ? 40 : 60;
    const uint32_t size = headers + 9500;

    BEGIN(rig, "limit packets 25/s port 1\nlimit bytes 1MB/s port 2");
    EXPECT(rig, "+", TCP(source, 1, .size = size, .segment_size = 1000, .segments = 10));
    EXPECT(rig, "+", TCP(source, 1, .size = size, .segment_size = 1000));
    ASSERT_COUNT(budget_of(rig, "packets", source).remaining, 5);
    EXPECT(rig, "+l", UDP(source, 1, .size = size, .segment_size = 1000));
    wait_ms(rig, SECOND_MS);
    ASSERT_COUNT(send_many(rig, 25, TCP(source, 1)), 20);

    EXPECT(rig, "+", TCP(source, 2, .size = size, .segment_size = 1000, .segments = 10));
    EXPECT(rig, "+", TCP(source, 2, .size = headers + 100000, .segment_size = 1000));
    ASSERT_COUNT(budget_of(rig, "bytes", source).remaining, 1000000 - 109500 - 110 * headers);
}

ON_BOTH_HOOKS(parsing, ethernet_frames)
{
    BEGIN(rig, CLOSED_PORTS);
    for_each_family(rig, tags_and_options_change_nothing);
    for_each_family(rig, a_pppoe_session_changes_nothing);
    for_each_family(rig, a_cut_header_matches_any_port);
    an_endless_chain_matches_any_protocol(rig);
    hidden_ports_do_not_escape_otherwise(rig);
    what_is_not_ip_passes(rig);
    too_many_tags_get_past_nothing(rig);
    if (rig->probe.program == PROGRAM_TC)
        for_each_family(rig, merged_packets_count_as_their_segments);
}

ON_BOTH_HOOKS(parsing, packets_with_no_ethernet_header, .no_ethernet = true)
{
    BEGIN(rig, CLOSED_PORTS);
    for_each_family(rig, tags_and_options_change_nothing);
    for_each_family(rig, a_cut_header_matches_any_port);
    an_endless_chain_matches_any_protocol(rig);
}

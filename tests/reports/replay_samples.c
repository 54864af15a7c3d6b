/* Whole captures of several protocols, under a limit of three packets for each source. */
#include <linux/if_ether.h>

#include "lab/frame.h"
#include "recording.h"

#define PUBLIC_SAMPLES "../shared/samples/captures"
#define YEAR_MS        (365 * 86400000ULL)

LAB_SUITE(replay_samples);

struct figures {
    int packets, not_ip, sources, dropped;
};

static struct recording recording;
static uint64_t at_ms = START_MS;

static void start(enum link_type link)
{
    recording = (struct recording){.link = link};
    recording_start(&recording);
}

static void add(unsigned count, struct frame frame)
{
    struct wire wire;

    frame_build(&frame, recording.link == LINK_ETHERNET, &wire);
    while (count--)
        recording_add_bytes(&recording, at_ms += 7, wire.bytes, wire.size, wire.size);
}

static void assert_file_gives(const char *path, struct figures figures)
{
    write_file(POLICY_FILE, "limit x 3/day anchored\n");

    const char *report = run("xdplimit replay --policy " POLICY_FILE " %s --json", path);

    ASSERT_COUNT(json_integer_at(report, "capture.packets"), figures.packets);
    ASSERT_COUNT(json_integer_at(report, "capture.not_ip"), figures.not_ip);
    ASSERT_COUNT(json_integer_at(report, "capture.sources"), figures.sources);
    if (figures.dropped >= 0)
        ASSERT_COUNT(json_integer_at(report, "dropped.packets"), figures.dropped);
}

static void assert_gives(struct figures figures)
{
    recording_end(&recording);
    assert_file_gives(CAPTURE_FILE, figures);
}

static void requests_with_no_handshake(void)
{
    start(LINK_ETHERNET);
    for (unsigned i = 0; i < 100; i++)
        add(2, TCP(ip("192.0.2.1"), 80, .source_port = 50000 + i, .size = 400 + 10 * i));
    assert_gives((struct figures){200, 0, 1, 197});
}

/* A /64 is one source, but each link-local address is one of its own. */
static void queries_and_multicast(void)
{
    start(LINK_ETHERNET);
    add(10, UDP(ip("192.0.2.1"), 53));
    add(2, UDP(ip("2001:db8:1::1"), 53));
    add(2, UDP(ip("2001:db8:1::2"), 53));
    add(5, UDP(ip("fe80::1"), 5353, .to = "ff02::fb", .to_mac = 0x3333000000fb));
    add(2, UDP(ip("fe80::2"), 5353, .to = "ff02::fb", .to_mac = 0x3333000000fb));
    assert_gives((struct figures){21, 0, 4, 7 + 1 + 2});
}

static void tunnels_and_tags(void)
{
    start(LINK_ETHERNET);
    add(2, FRAME(ip("192.0.2.1"), .ether_type = ETH_P_ARP, .broadcast = true));
    add(4, FRAME(ip("192.0.2.1"), .ether_type = ETH_P_LLDP, .tags = 1));
    add(9, FRAME(ip("192.0.2.1"), .protocol = IPPROTO_GRE, .size = 80));
    add(5, ICMP(ip("192.0.2.2"), 8, .tags = 2));
    assert_gives((struct figures){20, 6, 2, 6 + 2});
}

/* The limit is reached within the second datagram, which gets in whole. The other two do not. */
static void fragments(const char *from)
{
    start(LINK_ETHERNET);
    for (uint32_t id = 1; id <= 4; id++) {
        add(1, UDP(ip(from), 2049, .datagram = id, .fragment = FIRST_FRAGMENT, .size = 1500));
        for (unsigned left = id > 1 ? 3 : 1, offset = 1480; left; left--, offset += 1480)
            add(1, UDP(ip(from), 2049, .datagram = id, .fragment = LATER_FRAGMENT, .size = 1500,
                       .fragment_offset = offset, .more_fragments = left > 1));
    }
    assert_gives((struct figures){14, 0, 1, 8});
}

static void ten_years_with_no_ethernet(void)
{
    start(LINK_RAW);
    for (unsigned year = 0; year < 10; year++, at_ms += YEAR_MS) {
        add(4, SYN(ip("192.0.2.1"), 80));
        add(5, SYN(ip("2001:db8:1::1"), 80));
    }
    assert_gives((struct figures){90, 0, 2, 10 * (1 + 2)});
}

/* These are no part of the project. scapy and tcpdump counted the figures. */
static void public_captures(void)
{
    static const struct {
        const char *name;
        struct figures figures;
    } samples[] = {
        {"4KHttpRequests.pcap", {385, 0, 1, 382}}, {"DnsPackets.pcap", {464, 0, 5, 449}},
        {"GrePackets.cap", {28, 2, 2, 20}},        {"VlanPackets.pcap", {26, 6, 4, 8}},
        {"ip4_fragments.pcap", {53, 0, 2, 44}},    {"ip6_fragments.pcap", {36, 0, 2, 20}},
        {"raw_ip.pcap", {100, 0, 5, -1}},
    };

    for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
        assert_file_gives(text(PUBLIC_SAMPLES "/%s", samples[i].name), samples[i].figures);
}

Test(replay_samples, give_the_figures_that_were_counted)
{
    requests_with_no_handshake();
    queries_and_multicast();
    tunnels_and_tags();
    fragments("192.0.2.1");
    fragments("2001:db8:1::1");
    ten_years_with_no_ethernet();
    if (access(PUBLIC_SAMPLES, R_OK) == 0)
        public_captures();
}

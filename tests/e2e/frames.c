/* The frame builder, judged by the kernel and by libpcap: other tests trust what it makes. */
#include <pcap/pcap.h>
#include <sys/socket.h>

#include "harness.h"
#include "lab/flooder.h"

LAB_SUITE(frames);

static const char *const clients[] = {CLIENT4, CLIENT6};

static struct sender open_wire(void)
{
    return sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST));
}

Test(frames, the_stack_answers_a_syn_and_a_ping)
{
    const struct sender sender = open_wire();
    AUTO_CLOSE __attribute__((unused)) const int listener =
        tcp_listen(ON_SERVER("::", SERVICE_PORT));

    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        MUST(sender_send(&sender, SYN(ip(clients[i]), SERVICE_PORT)));
        MUST(sender_send(&sender, PING(ip(clients[i]))));
    }
    lab_settle(LINK_FIRST);

    const char *counters = run("nstat -as | tr -s ' '");

    ASSERT_CONTAINS(counters, "\nIcmpOutEchoReps 1 ");
    ASSERT_CONTAINS(counters, "\nIcmp6OutEchoReplies 1 ");
    ASSERT_CONTAINS(counters, "\nTcpOutSegs ");
    ASSERT_LACKS(counters, "CsumErrors");
}

Test(frames, the_stack_joins_fragments_by_their_id)
{
    enum {
        PIECE = 400,
        PIECES = 3,
        UDP_HEADER = 8
    };
    const struct sender sender = open_wire();
    AUTO_CLOSE const int receiver = udp_open(ON_SERVER("::", SERVICE_PORT));

    for (size_t i = 0; i < 2 * ARRAY_SIZE(clients); i++) {
        const char *client = clients[i / 2];
        const bool same_id = i % 2;
        struct wire whole;

        frame_build(&UDP(ip(client), SERVICE_PORT, .to = is_ipv6(client) ? SERVER6 : SERVER4,
                         .payload_size = PIECES * PIECE - UDP_HEADER),
                    false, &whole);
        for (size_t piece = 0; piece < PIECES; piece++)
            MUST(sender_send(
                &sender,
                UDP(ip(client), 0, .fragment = piece ? LATER_FRAGMENT : FIRST_FRAGMENT,
                    .datagram = same_id ? 7 : 100 + piece, .fragment_offset = piece * PIECE,
                    .more_fragments = piece + 1 < PIECES, .next_header = piece ? IPPROTO_TCP : 0,
                    .payload = whole.bytes + whole.header_bytes - UDP_HEADER + piece * PIECE,
                    .payload_size = PIECE)));
        lab_settle(LINK_FIRST);
        ASSERT_COUNT(recv(receiver, NULL, 0, MSG_TRUNC),
                     same_id ? PIECES * PIECE - UDP_HEADER : -1);
    }
}

static bool libpcap_matches(const char *filter, struct frame frame)
{
    pcap_t *pcap = pcap_open_dead(DLT_EN10MB, FRAME_CAPACITY);
    struct bpf_program program;
    struct wire wire;

    frame_build(&frame, true, &wire);
    cr_assert(pcap_compile(pcap, &program, filter, 1, PCAP_NETMASK_UNKNOWN) == 0, "%s",
              pcap_geterr(pcap));

    const struct pcap_pkthdr header = {.caplen = wire.size, .len = wire.size};
    const bool matches = pcap_offline_filter(&program, &header, wire.bytes);

    pcap_freecode(&program);
    pcap_close(pcap);
    return matches;
}

Test(frames, libpcap_looks_inside_pppoe)
{
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++) {
        const char *filter =
            text("ether[18:2] = 102 and pppoes and src %s and udp dst port 53", clients[i]);

        cr_assert(libpcap_matches(filter, UDP(ip(clients[i]), 53, .size = 100, .pppoe = true)));
        cr_assert_not(libpcap_matches(filter, UDP(ip(clients[i]), 53, .size = 100)));
    }
}

Test(frames, a_fragment_has_the_chosen_id_and_next_header)
{
    cr_assert(libpcap_matches("ip[4:2] = 0x5678 and ip[6:2] = 2",
                              UDP(ip(CLIENT4), 53, .fragment = LATER_FRAGMENT,
                                  .fragment_offset = 16, .datagram = 0x12345678)));
    cr_assert(libpcap_matches("ip6[6] = 44 and ip6[40] = 6 and ip6[44:4] = 0x12345678",
                              UDP(ip(CLIENT6), 53, .fragment = LATER_FRAGMENT,
                                  .datagram = 0x12345678, .next_header = IPPROTO_TCP)));
}

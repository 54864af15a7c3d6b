#include "rig/packets.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "lab/lab.h"
#include "rig/sources.h"
#include "util/memory.h"

enum {
    DNS_PORT = 53,
    NTP_PORT = 123,
    MONLIST_BYTES = 440,
    SEGMENT_BYTES = 32,
    FRAGMENT_BYTES = 1448, /* fits an MTU of 1500 in both families */
    TCP_FLAGS = 63,
    /* Past the numbers of TCP and UDP, and of IPv6's ICMP and extension headers. */
    FIRST_RARE_PROTOCOL = 61,
    RARE_PROTOCOLS = 70,
};

static uint16_t any_port(uint32_t noise)
{
    return 1 + noise % UINT16_MAX;
}

static void shape_tcp(struct frame *frame, uint8_t flags, uint32_t noise)
{
    frame->protocol = IPPROTO_TCP;
    frame->tcp_flags = flags;
    frame->sequence = scatter(noise);
    frame->acknowledgment = flags & TH_ACK ? noise : 0;
}

static void shape_segment(struct frame *frame, uint32_t nth)
{
    frame->protocol = IPPROTO_TCP;
    frame->tcp_flags = TH_ACK | TH_PUSH;
    frame->sequence = CLIENT_SEQUENCE + 1 + nth * SEGMENT_BYTES;
    frame->acknowledgment = SERVER_SEQUENCE + 1;
    frame->payload_size = SEGMENT_BYTES;
}

static void shape_amplified(struct frame *frame, uint32_t noise)
{
    static const struct {
        uint16_t port, bytes;
    } services[] = {{11211, 1400}, {1900, 320}, {389, 1200}};
    const size_t service = scatter(noise) % ARRAY_SIZE(services);

    frame->source_port = services[service].port;
    frame->payload_size = services[service].bytes;
    frame->port = any_port(noise);
}

static void shape_fragment(struct frame *frame, struct packet_order order)
{
    frame->source_port = DNS_PORT;
    frame->port = any_port(order.noise);
    frame->datagram = scatter(order.noise);
    frame->fragment = order.nth ? LATER_FRAGMENT : FIRST_FRAGMENT;
    frame->fragment_offset = (uint16_t)(order.nth * FRAGMENT_BYTES);
    frame->more_fragments = order.nth + 1 < ANSWER_FRAGMENTS;
    frame->payload_size = FRAGMENT_BYTES - 8; /* after the UDP header */
}

/* The server never sent what it quotes. */
static void shape_error(struct frame *frame, uint32_t flow, struct wire *quoted)
{
    static __thread struct prefix server;
    const enum xl_family family = frame->from.family;

    if (!server.length || server.family != family)
        server = ip(family == XL_IPV4 ? SERVER4 : SERVER6);
    frame_build(&UDP(server, DNS_PORT, .to_address = source_address(family, scatter(flow + 1)),
                     .source_port = FIRST_EPHEMERAL_PORT + flow % EPHEMERAL_PORTS),
                false, quoted);
    frame->protocol = IPPROTO_ICMP;
    frame->icmp_type = family == XL_IPV4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH;
    frame->icmp_code = family == XL_IPV4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT;
    frame->payload = quoted->bytes;
    frame->payload_size = (uint16_t)quoted->size;
}

void packet_shape(struct frame *frame, struct packet_order order, struct wire *quoted)
{
    static const enum packet mixed[] = {PACKET_SYN, PACKET_ACK, PACKET_PING, PACKET_NTP_ANSWER,
                                        PACKET_UDP_ANY_PORT};
    static const uint8_t tcp_flags[] = {
        [PACKET_SYN] = TH_SYN,
        [PACKET_ACK] = TH_ACK,
        [PACKET_RST] = TH_RST,
        [PACKET_SYN_ACK] = TH_SYN | TH_ACK,
    };
    const uint32_t noise = order.noise, choice = scatter(~noise);
    const enum packet packet =
        order.packet == PACKET_MIXED ? mixed[choice % ARRAY_SIZE(mixed)] : order.packet;

    switch (packet) {
    case PACKET_UDP:
    case PACKET_MIXED:
        frame->payload = order.payload.iov_base;
        frame->payload_size = (uint16_t)order.payload.iov_len;
        break;
    case PACKET_UDP_ANY_PORT:
        frame->port = any_port(noise);
        break;
    case PACKET_SYN:
    case PACKET_ACK:
    case PACKET_RST:
    case PACKET_SYN_ACK:
        shape_tcp(frame, tcp_flags[packet], noise);
        break;
    case PACKET_ANY_FLAGS:
        shape_tcp(frame, 1 + choice % TCP_FLAGS, noise);
        break;
    case PACKET_SEGMENT:
        shape_segment(frame, order.nth);
        break;
    case PACKET_PING:
        frame->protocol = IPPROTO_ICMP;
        frame->icmp_type = frame->from.family == XL_IPV4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST;
        break;
    case PACKET_NTP_ANSWER:
        frame->source_port = NTP_PORT;
        frame->payload_size = MONLIST_BYTES;
        break;
    case PACKET_AMPLIFIED:
        shape_amplified(frame, noise);
        break;
    case PACKET_DNS_FRAGMENT:
        shape_fragment(frame, order);
        break;
    case PACKET_ICMP_ERROR:
    case PACKET_ICMP_ANY_FLOW:
        shape_error(frame, packet == PACKET_ICMP_ERROR ? 0 : noise, quoted);
        break;
    case PACKET_ANY_PROTOCOL:
        frame->protocol =
            choice % 2 ? IPPROTO_GRE : FIRST_RARE_PROTOCOL + choice / 2 % RARE_PROTOCOLS;
        break;
    }
}

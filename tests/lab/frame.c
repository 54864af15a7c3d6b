#include "lab/frame.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <string.h>

#include "lab/fail.h"
#include "util/memory.h"

enum {
    USUAL_FRAGMENT_OFFSET = 1480,
    PPPOE_SESSION = 0x0042,
    PPP_IPV4 = 0x0021,
    PPP_IPV6 = 0x0057,
};

struct prefix ip(const char *text)
{
    struct prefix prefix = {0};

    if (prefix_parse(text, &prefix) != RESULT_OK)
        lab_fail("%s", error_message());
    return prefix;
}

struct prefix nth_source(enum xl_family family, uint32_t number)
{
    if (family == XL_IPV4)
        return (struct prefix){{(10ULL << 24 | number) << 32, 0}, XL_IPV4, 32};
    return (struct prefix){{0x20010db8aa000000 | number, 1}, XL_IPV6, 128};
}

uint16_t ones_sum(const uint8_t *bytes, size_t size, uint32_t sum)
{
    for (size_t i = 0; i < size; i++)
        sum += i % 2 ? bytes[i] : bytes[i] << 8;
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return sum;
}

static void put(struct wire *wire, uint64_t value, unsigned size)
{
    while (size--)
        wire->bytes[wire->size++] = size < sizeof(value) ? value >> 8 * size : 0;
}

static void patch(struct wire *wire, uint32_t offset, uint16_t value)
{
    wire->bytes[offset] = value >> 8;
    wire->bytes[offset + 1] = value;
}

struct prefix frame_destination(const struct frame *frame)
{
    const char *server = frame->from.family == XL_IPV4 ? "203.0.113.1" : "2001:db8:ffff::1";

    return frame->to_address.length ? frame->to_address : ip(frame->to ? frame->to : server);
}

static void put_addresses(struct wire *wire, const struct frame *frame)
{
    const bool is_ipv4 = frame->from.family == XL_IPV4;
    const struct xl_address both[] = {frame->from.address, frame_destination(frame).address};

    for (size_t i = 0; i < ARRAY_SIZE(both); i++) {
        put(wire, both[i].high >> 32, 4);
        put(wire, both[i].high, is_ipv4 ? 0 : 4);
        put(wire, both[i].low, is_ipv4 ? 0 : 8);
    }
}

static void put_ethernet(struct wire *wire, const struct frame *frame)
{
    const bool is_ipv4 = frame->from.family == XL_IPV4;
    const uint16_t ip_type = is_ipv4 ? ETH_P_IP : ETH_P_IPV6;
    const uint64_t to_mac = frame->to_mac ? frame->to_mac : OWN_MAC;

    put(wire, frame->broadcast ? 0xffffffffffff : to_mac, ETH_ALEN);
    put(wire, frame->from_mac ? frame->from_mac : PEER_MAC, ETH_ALEN);
    for (unsigned left = frame->tags; left; left--) {
        put(wire, left > 1 ? ETH_P_8021AD : ETH_P_8021Q, 2);
        put(wire, 100 + left, 2);
    }
    if (!frame->pppoe) {
        put(wire, frame->ether_type ? frame->ether_type : ip_type, 2);
        return;
    }
    /* RFC 2516: version and type 1, code 0, the session, and a length that is filled in later. */
    put(wire, ETH_P_PPP_SES, 2);
    put(wire, 0x1100, 2);
    put(wire, PPPOE_SESSION, 2);
    put(wire, 0, 2);
    put(wire, frame->ether_type ? frame->ether_type : is_ipv4 ? PPP_IPV4 : PPP_IPV6, 2);
}

static uint16_t fragment_offset(const struct frame *frame)
{
    if (frame->fragment != LATER_FRAGMENT)
        return 0;
    return frame->fragment_offset ? frame->fragment_offset : USUAL_FRAGMENT_OFFSET;
}

static bool has_more_fragments(const struct frame *frame)
{
    return frame->fragment == FIRST_FRAGMENT || frame->more_fragments;
}

static uint8_t protocol_number(const struct frame *frame)
{
    const bool is_icmpv6 = frame->protocol == IPPROTO_ICMP && frame->from.family == XL_IPV6;

    return is_icmpv6 ? IPPROTO_ICMPV6 : frame->protocol;
}

static void put_ipv4(struct wire *wire, const struct frame *frame, uint8_t hop_limit)
{
    const uint16_t flags = (frame->fragment ? 0 : IP_DF) | (has_more_fragments(frame) ? IP_MF : 0);

    put(wire, 0x45 + frame->options, 1);
    put(wire, frame->traffic_class, 1);
    put(wire, 0, 2);
    put(wire, frame->datagram, 2);
    put(wire, flags | fragment_offset(frame) / 8, 2);
    put(wire, hop_limit, 1);
    put(wire, frame->protocol, 1);
    put(wire, 0, 2);
    put_addresses(wire, frame);
    for (unsigned i = 0; i < frame->options; i++)
        put(wire, 0x01010101, 4);
}

static void put_ipv6(struct wire *wire, const struct frame *frame, uint8_t hop_limit)
{
    static const struct {
        uint8_t kind, stated_length, size;
    } extensions[] = {
        {IPPROTO_HOPOPTS, 0, 8},
        {IPPROTO_DSTOPTS, 1, 16},
        {IPPROTO_ROUTING, 2, 24},
        {IPPROTO_AH, 4, 24},
    };
    uint32_t next_header = wire->size + 6;

    put(wire, 0x60ULL << 56 | (uint64_t)frame->traffic_class << 52 | hop_limit, 8);
    put_addresses(wire, frame);
    for (unsigned i = 0; i < frame->options; i++) {
        const size_t turn = i % ARRAY_SIZE(extensions);

        wire->bytes[next_header] = extensions[turn].kind;
        next_header = wire->size;
        put(wire, extensions[turn].stated_length, 2);
        put(wire, 0, extensions[turn].size - 2);
    }
    if (frame->fragment) {
        wire->bytes[next_header] = IPPROTO_FRAGMENT;
        next_header = wire->size;
        put(wire, fragment_offset(frame) | has_more_fragments(frame), 4);
        put(wire, frame->datagram, 4);
    }
    wire->bytes[next_header] =
        frame->fragment && frame->next_header ? frame->next_header : protocol_number(frame);
}

/* A later fragment gets one too: its data must not be taken for a header. */
static void put_transport(struct wire *wire, const struct frame *frame)
{
    if (frame->protocol == IPPROTO_ICMP) {
        put(wire, (uint64_t)frame->icmp_type << 56 | (uint64_t)frame->icmp_code << 48, 8);
        return;
    }
    put(wire, frame->source_port ? frame->source_port : CLIENT_PORT, 2);
    put(wire, frame->port, 2);
    put(wire, frame->sequence ? frame->sequence : SEQUENCE, 4);
    if (frame->protocol != IPPROTO_TCP)
        return;
    put(wire, frame->acknowledgment, 4);
    put(wire, 0x50, 1);
    put(wire, frame->tcp_flags ? frame->tcp_flags : TH_ACK, 1);
    put(wire, 0xffff00000000, 6);
}

/* The length and checksum of a whole packet, so that a real stack takes it. */
static void seal_transport(struct wire *wire, const struct frame *frame, uint32_t start)
{
    const bool is_ipv4 = frame->from.family == XL_IPV4;
    const uint32_t size = wire->network + wire->ip_bytes - start;
    const uint16_t pseudo_header = ones_sum(wire->bytes + wire->network + (is_ipv4 ? 12 : 8),
                                            is_ipv4 ? 8 : 32, protocol_number(frame) + size);
    uint32_t field;

    switch (frame->protocol) {
    case IPPROTO_ICMP:
        field = start + 2;
        break;
    case IPPROTO_TCP:
        field = start + 16;
        break;
    case IPPROTO_UDP:
        patch(wire, start + 4, size);
        field = start + 6;
        break;
    default:
        return;
    }
    patch(wire, field, 0);

    const uint16_t checksum = ~ones_sum(wire->bytes + start, size,
                                        protocol_number(frame) == IPPROTO_ICMP ? 0 : pseudo_header);

    /* UDP reads 0 as "no checksum". */
    patch(wire, field, checksum ? checksum : 0xffff);
}

void frame_build(const struct frame *frame, bool ethernet, struct wire *wire)
{
    const bool is_ipv4 = frame->from.family == XL_IPV4;

    memset(wire, 0, sizeof(*wire));
    if (ethernet)
        put_ethernet(wire, frame);
    wire->network = wire->size;
    (is_ipv4 ? put_ipv4 : put_ipv6)(wire, frame, frame->hop_limit ? frame->hop_limit : 64);

    const uint32_t transport = wire->size;

    if (!frame->payload || !(fragment_offset(frame) || has_more_fragments(frame)))
        put_transport(wire, frame);
    wire->header_bytes = wire->size - wire->network;
    MUST(wire->size + frame->payload_size <= FRAME_CAPACITY);
    if (frame->payload)
        memcpy(wire->bytes + wire->size, frame->payload, frame->payload_size);

    const uint32_t stated =
        (frame->size ? frame->size : wire->header_bytes + frame->payload_size) - frame->cut;

    /* A packet merged past 64 KiB states a length of 0. */
    if (stated <= UINT16_MAX)
        patch(wire, wire->network + (is_ipv4 ? 2 : 4), is_ipv4 ? stated : stated - 40);
    if (is_ipv4)
        patch(wire, wire->network + 10,
              ~ones_sum(wire->bytes + wire->network, 20 + 4 * frame->options, 0));
    if (ethernet && frame->pppoe)
        patch(wire, wire->network - 4, stated + 2);
    wire->ip_bytes = stated - frame->missing;
    wire->size = wire->network + wire->ip_bytes + frame->padding;
    if (wire->size > FRAME_CAPACITY) {
        wire->claimed_size = wire->size;
        wire->size = FRAME_CAPACITY;
    } else if (wire->ip_bytes >= wire->header_bytes && !frame->cut && !frame->missing &&
               !fragment_offset(frame) && !has_more_fragments(frame)) {
        seal_transport(wire, frame, transport);
    }
}

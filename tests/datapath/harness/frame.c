#include "frame.h"

#include <criterion/criterion.h>
#include <linux/if_ether.h>
#include <string.h>

#include "util/memory.h"

struct prefix ip(const char *text)
{
    struct prefix prefix = {0};

    if (prefix_parse(text, &prefix) != RESULT_OK)
        cr_assert_fail("%s", error_message());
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

static void put_addresses(struct wire *wire, const struct frame *frame)
{
    const bool is_ipv4 = frame->from.family == XL_IPV4;
    const char *server = is_ipv4 ? "203.0.113.1" : "2001:db8:ffff::1";
    const struct xl_address both[] = {frame->from.address,
                                      ip(frame->to ? frame->to : server).address};

    for (size_t i = 0; i < ARRAY_SIZE(both); i++) {
        put(wire, both[i].high >> 32, 4);
        put(wire, both[i].high, is_ipv4 ? 0 : 4);
        put(wire, both[i].low, is_ipv4 ? 0 : 8);
    }
}

static void put_ethernet(struct wire *wire, const struct frame *frame)
{
    const uint16_t ip_type = frame->from.family == XL_IPV4 ? ETH_P_IP : ETH_P_IPV6;

    put(wire, frame->broadcast ? 0xffffffffffff : 0x020000000001, ETH_ALEN);
    put(wire, 0x020000000002, ETH_ALEN);
    for (unsigned left = frame->tags; left; left--) {
        put(wire, left > 1 ? ETH_P_8021AD : ETH_P_8021Q, 2);
        put(wire, 100 + left, 2);
    }
    put(wire, frame->ether_type ? frame->ether_type : ip_type, 2);
}

static void put_ipv4(struct wire *wire, const struct frame *frame, uint8_t hop_limit)
{
    static const uint16_t offsets[] = {0x4000, 0x2000, 185, 0};

    put(wire, 0x45 + frame->options, 1);
    put(wire, 0, 3);
    put(wire, frame->datagram, 2);
    put(wire, offsets[frame->fragment], 2);
    put(wire, hop_limit, 1);
    put(wire, frame->protocol, 1);
    put(wire, 0, 2);
    put_addresses(wire, frame);
    for (unsigned i = 0; i < frame->options; i++)
        put(wire, 0x01010101, 4);
}

static void put_ipv6(struct wire *wire, const struct frame *frame, uint8_t hop_limit)
{
    static const uint16_t offsets[] = {0, 1, 185 << 3, 0};
    static const struct {
        uint8_t kind, stated_length, size;
    } extensions[] = {
        {IPPROTO_HOPOPTS, 0, 8},
        {IPPROTO_DSTOPTS, 1, 16},
        {IPPROTO_ROUTING, 2, 24},
        {IPPROTO_AH, 4, 24},
    };
    uint32_t next_header = wire->size + 6;

    put(wire, 0x60ULL << 56 | hop_limit, 8);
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
        put(wire, offsets[frame->fragment], 4);
        put(wire, frame->datagram, 4);
    }
    wire->bytes[next_header] = frame->protocol == IPPROTO_ICMP ? IPPROTO_ICMPV6 : frame->protocol;
}

/* A later fragment gets one too: its data must not be taken for a header. */
static void put_transport(struct wire *wire, const struct frame *frame)
{
    if (frame->protocol == IPPROTO_ICMP) {
        put(wire, (uint64_t)frame->icmp_type << 56, 8);
        return;
    }
    put(wire, frame->source_port ? frame->source_port : CLIENT_PORT, 2);
    put(wire, frame->port, 2);
    put(wire, SEQUENCE, 4);
    if (frame->protocol != IPPROTO_TCP)
        return;
    put(wire, 0x50, 5);
    put(wire, frame->tcp_flags ? frame->tcp_flags : TH_ACK, 1);
    put(wire, 0xffff00000000, 6);
}

void frame_build(const struct frame *frame, bool ethernet, struct wire *wire)
{
    const bool is_ipv4 = frame->from.family == XL_IPV4;

    memset(wire, 0, sizeof(*wire));
    if (ethernet)
        put_ethernet(wire, frame);
    wire->network = wire->size;
    (is_ipv4 ? put_ipv4 : put_ipv6)(wire, frame, frame->hop_limit ? frame->hop_limit : 64);
    put_transport(wire, frame);
    wire->header_bytes = wire->size - wire->network;

    const uint32_t stated = (frame->size ? frame->size : wire->header_bytes) - frame->cut;

    /* A packet merged past 64 KiB states a length of 0. */
    if (stated <= UINT16_MAX)
        patch(wire, wire->network + (is_ipv4 ? 2 : 4), is_ipv4 ? stated : stated - 40);
    if (is_ipv4)
        patch(wire, wire->network + 10,
              ~ones_sum(wire->bytes + wire->network, 20 + 4 * frame->options, 0));
    wire->ip_bytes = stated - frame->missing;
    wire->size = wire->network + wire->ip_bytes + frame->padding;
    if (wire->size > FRAME_CAPACITY) {
        wire->claimed_size = wire->size;
        wire->size = FRAME_CAPACITY;
    }
}

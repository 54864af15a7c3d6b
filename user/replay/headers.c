#include "replay/headers.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

#include "policy/address.h"

enum {
    VLAN_TAG_SIZE = 4,
    PPPOE_HEADER_SIZE = 6,
    PPP_IPV4 = 0x21,
    PPP_IPV6 = 0x57,
    EXTENSION_SIZE = 8, /* at least */
    IPV6_OFFSET_MASK = 0xfff8,
    TCP_FLAGS_AT = 13,
    NO_TRANSPORT = -1,
};

/* Reading past the end gives 0, and is noted. */
struct cursor {
    const struct frame *frame;
    uint32_t at;
    bool overran;
};

static uint8_t byte_at(struct cursor *cursor, uint32_t offset)
{
    cursor->overran |= cursor->at + offset >= cursor->frame->size;
    return cursor->overran ? 0 : cursor->frame->bytes[cursor->at + offset];
}

static uint16_t word_at(struct cursor *cursor, uint32_t offset)
{
    const uint8_t high = byte_at(cursor, offset);

    return high << 8 | byte_at(cursor, offset + 1);
}

static struct xl_address address_at(struct cursor *cursor, uint32_t offset, enum xl_family family)
{
    byte_at(cursor, offset + family_bits(family) / 8 - 1);
    if (cursor->overran)
        return (struct xl_address){0};
    return prefix_from_bytes(family, &cursor->frame->bytes[cursor->at + offset]).address;
}

/* These two move to the transport header, and return its protocol. */
static int read_ipv4(struct cursor *cursor, struct headers *headers)
{
    const uint8_t protocol = byte_at(cursor, offsetof(struct ip, ip_p));
    const bool is_later = word_at(cursor, offsetof(struct ip, ip_off)) & IP_OFFMASK;
    const uint32_t size = (byte_at(cursor, 0) & 0xf) * 4;

    headers->source.address = address_at(cursor, offsetof(struct ip, ip_src), XL_IPV4);
    headers->destination.address = address_at(cursor, offsetof(struct ip, ip_dst), XL_IPV4);
    cursor->at += size;
    return is_later || size < sizeof(struct ip) ? NO_TRANSPORT : protocol;
}

static int read_ipv6(struct cursor *cursor, struct headers *headers)
{
    uint8_t protocol = byte_at(cursor, offsetof(struct ip6_hdr, ip6_nxt));

    headers->source.address = address_at(cursor, offsetof(struct ip6_hdr, ip6_src), XL_IPV6);
    headers->destination.address = address_at(cursor, offsetof(struct ip6_hdr, ip6_dst), XL_IPV6);
    cursor->at += sizeof(struct ip6_hdr);
    while (!cursor->overran) {
        uint32_t size = EXTENSION_SIZE;

        if (protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
            protocol == IPPROTO_DSTOPTS)
            size += byte_at(cursor, 1) * 8;
        else if (protocol == IPPROTO_AH)
            size += byte_at(cursor, 1) * 4;
        else if (protocol != IPPROTO_FRAGMENT)
            return protocol;
        else if (word_at(cursor, offsetof(struct ip6_frag, ip6f_offlg)) & IPV6_OFFSET_MASK)
            break;
        protocol = byte_at(cursor, 0);
        cursor->at += size;
    }
    return NO_TRANSPORT;
}

/* Returns the EtherType of what the session carries. PPP's number may lack its leading zero. */
static uint16_t read_pppoe(struct cursor *cursor)
{
    cursor->at += PPPOE_HEADER_SIZE;
    cursor->at += !byte_at(cursor, 0);

    const uint8_t protocol = byte_at(cursor, 0);

    cursor->at++;
    return protocol == PPP_IPV4 ? ETH_P_IP : (protocol == PPP_IPV6 ? ETH_P_IPV6 : 0);
}

struct headers headers_read(const struct frame *frame)
{
    struct cursor cursor = {.frame = frame, .at = offsetof(struct ethhdr, h_proto)};
    struct headers headers = {0};
    int protocol = NO_TRANSPORT;
    uint16_t type;

    while ((type = word_at(&cursor, 0)) == ETH_P_8021Q || type == ETH_P_8021AD)
        cursor.at += VLAN_TAG_SIZE;
    cursor.at += sizeof(type);
    if (type == ETH_P_PPP_SES)
        type = read_pppoe(&cursor);
    if (type == ETH_P_IP)
        protocol = read_ipv4(&cursor, &headers);
    else if (type == ETH_P_IPV6)
        protocol = read_ipv6(&cursor, &headers);
    if (protocol != NO_TRANSPORT) {
        headers.source.port = word_at(&cursor, 0);
        headers.destination.port = word_at(&cursor, sizeof(headers.source.port));
    }
    if (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP)
        headers.protocol = protocol;
    if (protocol == IPPROTO_TCP) {
        const uint8_t flags = byte_at(&cursor, TCP_FLAGS_AT);

        headers.opens_connection = (flags & (TH_SYN | TH_ACK)) == TH_SYN;
        headers.holds_connection = !(flags & (TH_SYN | TH_RST));
    }
    headers.cut = cursor.overran || frame->size == ETH_HLEN;
    return headers;
}

void headers_complete(struct frame *frame)
{
    const uint32_t size =
        MIN(MIN(frame->size + sizeof(struct tcphdr), frame->wire_size), FRAME_MOST_BYTES);

    memset(frame->bytes + frame->size, 0, size - frame->size);
    frame->size = size;
}

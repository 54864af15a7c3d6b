/*
 * From a frame to its headers, which are read in place. What cannot be read counts as hidden.
 * The programs and the reader of captures each supply struct hook_context, struct packet, and the
 * verifier's words that bpf/lib/compiler.h explains.
 */
#pragma once

#include <bpf/bpf_endian.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "xdplimit/headers.h"

#define MAX_VLAN_TAGS         8
#define MAX_EXTENSION_HEADERS 8
#define MAX_OFFSET            0x8000
#define VLAN_TAG_SIZE         4
#define PPPOE_HEADER_SIZE     6
#define PPP_IPV4              0x21
#define PPP_IPV6              0x57

#define IPV4_DONT_FRAGMENT   0x4000
#define IPV4_MORE_FRAGMENTS  0x2000
#define IPV4_FRAGMENT_OFFSET 0x1fff
#define IPV6_MORE_FRAGMENTS  0x0001
#define IPV6_FRAGMENT_OFFSET 0xfff8

#define TCP_HEADER_SIZE 20
#define UDP_HEADER_SIZE 8

enum tcp_flag {
    TCP_FIN = 0x01,
    TCP_SYN = 0x02,
    TCP_RST = 0x04,
    TCP_ACK = 0x10,
};

enum echo_type {
    ICMP_ECHO_REPLY = 0,
    ICMP_ECHO_REQUEST = 8,
    ICMP6_ECHO_REQUEST = 128,
    ICMP6_ECHO_REPLY = 129,
};

/* The start of any transport header. Only TCP needs more than UDP_HEADER_SIZE of it. */
struct transport {
    union {
        __be16 source_port;
        __u8 icmp_type;
    };
    __be16 port;
    union {
        __be32 sequence;
        __be16 echo_id;
    };
    __be32 acknowledgment;
    __u8 data_offset;
    __u8 flags;
    __be16 window;
    __sum16 checksum;
    __be16 urgent;
};

struct extension {
    __u8 next;
    __u8 length;
    __be16 fragment;
    __be32 fragment_id;
};

/* Whoever includes this defines these. */
XL_INLINE __u32 frame_length(struct hook_context *context);
XL_INLINE bool has_ethernet(void);
XL_INLINE __u32 outer_length(const struct hook_context *context); /* of a link without */

XL_INLINE const void *bytes_at(const struct hook_context *context, struct headers *ip, __u64 offset,
                               __u32 size)
{
    const void *bytes = (void *)(long)context->data + bounded(offset, MAX_OFFSET);

    if (likely(bytes + size <= (void *)(long)context->data_end))
        return bytes;
    ip->traits |= IS_CUT;
    return NULL;
}

XL_INLINE __u64 read_half(const __be32 word[2])
{
    return (__u64)bpf_ntohl(word[0]) << 32 | bpf_ntohl(word[1]);
}

XL_INLINE void read_ipv6(struct xl_address *address, const struct in6_addr *wire)
{
    address->high = read_half(wire->in6_u.u6_addr32);
    address->low = read_half(wire->in6_u.u6_addr32 + 2);
}

XL_INLINE void write_ipv6(__be32 word[4], const struct xl_address *address)
{
    word[0] = bpf_htonl(address->high >> 32);
    word[1] = bpf_htonl((__u32)address->high);
    word[2] = bpf_htonl(address->low >> 32);
    word[3] = bpf_htonl((__u32)address->low);
}

XL_INLINE bool is_ip(__be16 type)
{
    return type == bpf_htons(ETH_P_IP) || type == bpf_htons(ETH_P_IPV6);
}

XL_INLINE bool is_extension(__u8 protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_AH;
}

XL_INLINE bool is_icmp(const struct headers *ip)
{
    return ip->protocol == (ip->family == XL_IPV4 ? IPPROTO_ICMP : IPPROTO_ICMPV6);
}

XL_INLINE bool has_ports(__u8 protocol)
{
    return protocol == IPPROTO_UDP || protocol == IPPROTO_TCP || protocol == IPPROTO_UDPLITE ||
           protocol == IPPROTO_SCTP || protocol == IPPROTO_DCCP;
}

/* These return the traits that they find. */
XL_INLINE __u32 parse_icmp(struct headers *ip, const struct transport *header)
{
    const __u8 type = header->icmp_type;
    const bool is_ipv4 = ip->family == XL_IPV4;
    const bool is_reply = type == (is_ipv4 ? ICMP_ECHO_REPLY : ICMP6_ECHO_REPLY);

    ip->icmp_type = type;
    if (!is_reply && type != (is_ipv4 ? ICMP_ECHO_REQUEST : ICMP6_ECHO_REQUEST))
        return HAS_ICMP_TYPE;
    ip->source_port = ip->port = header->echo_id;
    return HAS_ICMP_TYPE | IS_ECHO | (is_reply ? MAY_BE_REPLY : 0);
}

XL_INLINE __u32 parse_tcp(struct headers *ip, const struct transport *header)
{
    const __u8 flags = header->flags;

    ip->tcp_flags = flags;
    ip->sequence = header->sequence;
    ip->acknowledgment = header->acknowledgment;
    ip->transport_length = (header->data_offset >> 4) * 4;
    return HAS_PORTS | ((flags & (TCP_SYN | TCP_ACK)) == TCP_SYN ? OPENS_CONNECTION : MAY_BE_REPLY);
}

/*
 * `size` bytes are left of the IP length; padding after that is no part of a header. A TCP header
 * that is cut after its ports keeps them, for the sake of those that ICMP quotes.
 */
XL_INLINE __u32 parse_transport(struct headers *ip, __u8 protocol, const struct transport *header,
                                const void *end, __s32 size)
{
    if (unlikely(size < UDP_HEADER_SIZE || (const void *)header + UDP_HEADER_SIZE > end))
        return (has_ports(protocol) ? PORTS_HIDDEN : 0) | (size < UDP_HEADER_SIZE ? 0 : IS_CUT);
    if (unlikely(!has_ports(protocol)))
        return is_icmp(ip) ? parse_icmp(ip, header) : 0;
    ip->source_port = bpf_ntohs(header->source_port);
    ip->port = bpf_ntohs(header->port);
    ip->transport_length = UDP_HEADER_SIZE;
    if (protocol != IPPROTO_TCP)
        return HAS_PORTS | (protocol == IPPROTO_UDP ? MAY_BE_REPLY : 0);
    if (unlikely(size < TCP_HEADER_SIZE || (const void *)(header + 1) > end))
        return PORTS_HIDDEN | (size < TCP_HEADER_SIZE ? 0 : IS_CUT);
    return parse_tcp(ip, header);
}

XL_INLINE __s32 bytes_from_transport(const struct headers *ip)
{
    return ip->network_offset + (__s32)ip->bytes - ip->transport_offset;
}

/* For IPv6 with extension headers, from transport_offset on. */
SUBPROGRAM int parse_extensions(struct hook_context *context, struct headers *ip)
{
    NOT_NULL(ip);
    XL_LOOP
    for (__u32 count = 0; count < MAX_EXTENSION_HEADERS; count++) {
        const __u8 protocol = READ_ONCE(ip->protocol);
        const struct extension *header =
            is_extension(protocol) && !(ip->traits & LATER_FRAGMENT) &&
                    bytes_from_transport(ip) >= (__s32)sizeof(*header)
                ? bytes_at(context, ip, ip->transport_offset, sizeof(*header))
                : NULL;

        if (!header)
            break;
        if (protocol == IPPROTO_FRAGMENT) {
            if (header->fragment & bpf_htons(IPV6_FRAGMENT_OFFSET))
                ip->traits = LATER_FRAGMENT;
            else if (header->fragment & bpf_htons(IPV6_MORE_FRAGMENTS))
                ip->traits = FIRST_FRAGMENT;
            ip->fragment_id = header->fragment_id;
            ip->transport_offset += sizeof(*header);
        } else {
            ip->transport_offset +=
                protocol == IPPROTO_AH ? (header->length + 2) * 4 : (header->length + 1) * 8;
        }
        ip->protocol = header->next;
    }
    XL_REREAD();
    if (is_extension(ip->protocol))
        ip->traits |= PROTOCOL_HIDDEN | (ip->traits & LATER_FRAGMENT ? 0 : PORTS_HIDDEN);
    else if (!(ip->traits & LATER_FRAGMENT))
        ip->traits |=
            parse_transport(ip, ip->protocol,
                            (void *)(long)context->data + bounded(ip->transport_offset, MAX_OFFSET),
                            (void *)(long)context->data_end, bytes_from_transport(ip));
    return 0;
}

/* A packet merged to more than 64 KiB states no length, and none is longer than its frame. */
XL_INLINE __u32 true_length(struct hook_context *context, __u32 offset, __u32 stated, __u32 linear)
{
    return likely(stated - 1 < linear)
               ? stated
               : xl_min(stated ?: ~0U, xl_excess(frame_length(context), offset));
}

XL_INLINE void parse_ipv4(struct hook_context *context, struct headers *ip, __u32 offset,
                          const struct iphdr *header, const void *end)
{
    const __u32 bytes =
        true_length(context, offset, bpf_ntohs(header->tot_len), end - (const void *)header);
    const __u32 length = header->ihl * 4;
    const __u8 protocol = header->protocol;
    __u32 traits = 0;

    ip->family = XL_IPV4;
    ip->source = (struct xl_address){(__u64)bpf_ntohl(header->saddr) << 32, 0};
    ip->destination = (struct xl_address){(__u64)bpf_ntohl(header->daddr) << 32, 0};
    ip->protocol = protocol;
    ip->hop_limit = header->ttl;
    ip->bytes = bytes;
    ip->transport_offset = offset + length;
    if (unlikely(header->frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET | IPV4_MORE_FRAGMENTS))) {
        traits =
            header->frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET) ? LATER_FRAGMENT : FIRST_FRAGMENT;
        ip->fragment_id = (__u32)protocol << 16 | header->id;
    }
    if (unlikely(length < sizeof(*header))) {
        ip->transport_offset = MAX_OFFSET - 1;
        traits |= has_ports(protocol) && traits != LATER_FRAGMENT ? PORTS_HIDDEN : 0;
    } else if (likely(traits != LATER_FRAGMENT)) {
        traits |= parse_transport(ip, protocol, (const void *)header + length, end,
                                  (__s32)(bytes - length));
    }
    ip->traits = traits;
}

XL_INLINE void parse_ipv6(struct hook_context *context, struct headers *ip, __u32 offset,
                          const struct ipv6hdr *header, const void *end)
{
    const __u32 stated = header->payload_len ? sizeof(*header) + bpf_ntohs(header->payload_len) : 0;
    const __u32 bytes = true_length(context, offset, stated, end - (const void *)header);
    const __u8 protocol = header->nexthdr;

    ip->family = XL_IPV6;
    read_ipv6(&ip->source, &header->saddr);
    read_ipv6(&ip->destination, &header->daddr);
    ip->protocol = protocol;
    ip->hop_limit = header->hop_limit;
    ip->bytes = bytes;
    ip->transport_offset = offset + sizeof(*header);
    if (unlikely(is_extension(protocol)))
        parse_extensions(context, ip);
    else
        ip->traits = parse_transport(ip, protocol, (const void *)(header + 1), end,
                                     (__s32)(bytes - sizeof(*header)));
}

/* Returns whether what stands at `offset` is an IP packet of this EtherType. */
XL_INLINE bool parse_ip(struct hook_context *context, struct headers *ip, __u32 offset, __be16 type)
{
    const void *header = (void *)(long)context->data + offset;
    const void *end = (void *)(long)context->data_end;

    ip->source_port = ip->port = ip->traits = ip->tcp_flags = ip->transport_length = 0;
    ip->network_offset = offset;
    if (likely(type == bpf_htons(ETH_P_IP) && header + sizeof(struct iphdr) <= end)) {
        parse_ipv4(context, ip, offset, header, end);
        return true;
    }
    if (likely(type == bpf_htons(ETH_P_IPV6) && header + sizeof(struct ipv6hdr) <= end)) {
        parse_ipv6(context, ip, offset, header, end);
        return true;
    }
    ip->traits = is_ip(type) ? IS_CUT : 0;
    return false;
}

XL_INLINE bool is_vlan(__be16 type)
{
    return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD);
}

/* Sets network_offset, and returns the EtherType of what is there. */
SUBPROGRAM __u32 parse_link(struct hook_context *context, struct packet *packet)
{
    NOT_NULL(packet);

    struct headers *ip = &packet->ip;
    const __be16 *type = NULL;

    if (!has_ethernet()) {
        ip->network_offset = outer_length(context);

        const __u8 *first = bytes_at(context, ip, ip->network_offset, 1);

        if (!first || (*first >> 4 != 4 && *first >> 4 != 6))
            return 0;
        return *first >> 4 == 4 ? bpf_htons(ETH_P_IP) : bpf_htons(ETH_P_IPV6);
    }
    XL_LOOP
    for (__u32 tags = 0; tags <= MAX_VLAN_TAGS && (!type || is_vlan(*type)); tags++) {
        ip->network_offset = ETH_HLEN + tags * VLAN_TAG_SIZE;
        type = bytes_at(context, ip, ip->network_offset - sizeof(*type), sizeof(*type));
        if (!type)
            return 0;
    }
    if (*type != bpf_htons(ETH_P_PPP_SES))
        return *type;

    /* Linux takes PPP's protocol number without its leading zero too. */
    const __u8 *ppp = bytes_at(context, ip, ip->network_offset + PPPOE_HEADER_SIZE, 2);

    if (!ppp)
        return 0;

    const __u8 protocol = ppp[0] ?: ppp[1];

    packet->ppp_protocol_size = ppp[0] & 1 ? 1 : 2;
    ip->network_offset += PPPOE_HEADER_SIZE + packet->ppp_protocol_size;
    if (protocol != PPP_IPV4 && protocol != PPP_IPV6)
        return 0;
    return protocol == PPP_IPV4 ? bpf_htons(ETH_P_IP) : bpf_htons(ETH_P_IPV6);
}

/* From a frame to its headers, which are read in place. What cannot be read counts as hidden. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "packet.h"

#define MAX_VLAN_TAGS         8
#define MAX_EXTENSION_HEADERS 8
#define MAX_TUNNEL_HEADERS    256  /* bytes */
#define MAX_PULLED_HEADERS    2048 /* likewise */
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

XL_INLINE const void *bytes_at(const struct hook_context *context, struct headers *ip, __u64 offset,
                               __u32 size)
{
    const void *bytes = (void *)(long)context->data + bounded(offset, MAX_OFFSET);

    if (likely(bytes + size <= (void *)(long)context->data_end))
        return bytes;
    ip->traits |= IS_CUT;
    return NULL;
}

/* Padding after the IP length is no part of a header. */
XL_INLINE const void *transport_bytes(const struct hook_context *context, struct headers *ip,
                                      __u32 size)
{
    const __u32 offset = READ_ONCE(ip->transport_offset);

    return likely(offset + size <= ip->network_offset + ip->bytes)
               ? bytes_at(context, ip, offset, size)
               : NULL;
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

XL_INLINE bool is_extension(__u8 protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_AH;
}

SUBPROGRAM int skip_extensions(struct hook_context *context, struct headers *ip)
{
    if (!ip)
        return 0;
    XL_LOOP
    for (__u32 count = 0; count < MAX_EXTENSION_HEADERS; count++) {
        const __u8 protocol = READ_ONCE(ip->protocol);
        const struct extension *header = is_extension(protocol) && !(ip->traits & LATER_FRAGMENT)
                                             ? transport_bytes(context, ip, sizeof(*header))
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
    if (is_extension(ip->protocol))
        ip->traits |= PROTOCOL_HIDDEN;
    return 0;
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

XL_INLINE void parse_icmp(const struct transport *header, struct headers *ip)
{
    const __u8 type = header->icmp_type;

    ip->icmp_type = type;
    ip->traits |= HAS_ICMP_TYPE;
    if (ip->family == XL_IPV4 ? type == ICMP_ECHO_REQUEST || type == ICMP_ECHO_REPLY
                              : type == ICMP6_ECHO_REQUEST || type == ICMP6_ECHO_REPLY) {
        ip->source_port = ip->port = header->echo_id;
        ip->traits |= IS_ECHO;
    }
}

/* A TCP header that is cut after its ports keeps them, for the sake of those that ICMP quotes. */
XL_INLINE void parse_transport(const struct hook_context *context, struct headers *ip)
{
    if (unlikely(ip->traits & (LATER_FRAGMENT | PROTOCOL_HIDDEN))) {
        ip->traits |= ip->traits & LATER_FRAGMENT ? 0 : PORTS_HIDDEN;
        return;
    }

    const struct transport *header = transport_bytes(context, ip, UDP_HEADER_SIZE);

    if (!has_ports(ip->protocol)) {
        if (header && is_icmp(ip))
            parse_icmp(header, ip);
        return;
    }
    if (likely(header)) {
        ip->source_port = bpf_ntohs(header->source_port);
        ip->port = bpf_ntohs(header->port);
        ip->transport_length = UDP_HEADER_SIZE;
    }
    if (header && ip->protocol == IPPROTO_TCP &&
        (header = transport_bytes(context, ip, TCP_HEADER_SIZE))) {
        ip->tcp_flags = header->flags;
        ip->sequence = header->sequence;
        ip->acknowledgment = header->acknowledgment;
        ip->transport_length = (header->data_offset >> 4) * 4;
        if ((header->flags & (TCP_SYN | TCP_ACK)) == TCP_SYN)
            ip->traits |= OPENS_CONNECTION;
    }
    ip->traits |= likely(header) ? HAS_PORTS : PORTS_HIDDEN;
}

XL_INLINE __u32 bytes_in_hand(struct hook_context *context)
{
#if HOOK == HOOK_TC
    return context->len;
#else
    return bpf_xdp_get_buff_len(context);
#endif
}

XL_INLINE __u32 frame_length(struct hook_context *context)
{
    const struct xl_control *control = setup.probed ? element(&xdplimit_ctl, 0) : NULL;

    if (control && control->probe.frame_length)
        return control->probe.frame_length;
    return bytes_in_hand(context);
}

/* A packet merged to more than 64 KiB states no length, and none is longer than its frame. */
XL_INLINE void set_length(struct hook_context *context, struct headers *ip, __u32 stated)
{
    const __u64 linear = (void *)(long)context->data_end - (void *)(long)context->data;

    ip->bytes = stated;
    if (unlikely(!stated || ip->network_offset + stated > linear))
        ip->bytes = xl_min(stated ?: ~0U, xl_excess(frame_length(context), ip->network_offset));
}

/* Parses what stands at network_offset. Returns whether that is an IP packet of this EtherType. */
XL_INLINE bool parse_ip(struct hook_context *context, struct headers *ip, __be16 type)
{
    const __u32 offset = READ_ONCE(ip->network_offset);

    ip->source_port = ip->port = ip->traits = ip->tcp_flags = ip->transport_length = 0;
    if (type == bpf_htons(ETH_P_IP)) {
        const struct iphdr *header = bytes_at(context, ip, offset, sizeof(*header));

        if (!header)
            return false;
        ip->family = XL_IPV4;
        ip->source = (struct xl_address){(__u64)bpf_ntohl(header->saddr) << 32, 0};
        ip->destination = (struct xl_address){(__u64)bpf_ntohl(header->daddr) << 32, 0};
        ip->protocol = header->protocol;
        ip->hop_limit = header->ttl;
        ip->transport_offset = likely(header->ihl >= 5) ? offset + header->ihl * 4 : MAX_OFFSET - 1;
        if (unlikely(header->frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET | IPV4_MORE_FRAGMENTS))) {
            ip->traits = header->frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET) ? LATER_FRAGMENT
                                                                            : FIRST_FRAGMENT;
            ip->fragment_id = (__u32)header->protocol << 16 | header->id;
        }
        set_length(context, ip, bpf_ntohs(header->tot_len));
    } else {
        const struct ipv6hdr *header =
            type == bpf_htons(ETH_P_IPV6) ? bytes_at(context, ip, offset, sizeof(*header)) : NULL;

        if (!header)
            return false;
        ip->family = XL_IPV6;
        read_ipv6(&ip->source, &header->saddr);
        read_ipv6(&ip->destination, &header->daddr);
        ip->protocol = header->nexthdr;
        ip->hop_limit = header->hop_limit;
        ip->transport_offset = offset + sizeof(*header);
        set_length(context, ip,
                   header->payload_len ? sizeof(*header) + bpf_ntohs(header->payload_len) : 0);
        if (unlikely(is_extension(ip->protocol)))
            skip_extensions(context, ip);
    }
    parse_transport(context, ip);
    return true;
}

XL_INLINE bool is_vlan(__be16 type)
{
    return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD);
}

/*
 * The kernel knows where a tunnel's outer headers end, but tells only by refusing to read past the
 * linear part from there. So this searches for the least offset at which it does not refuse.
 */
XL_INLINE __u32 tunnel_header_length(const struct hook_context *context)
{
    const __u32 linear = (void *)(long)context->data_end - (void *)(long)context->data;
    __u32 length = 0;
    __u8 byte;

    XL_UNROLL
    for (__u32 step = MAX_TUNNEL_HEADERS / 2; step; step /= 2)
        if (length + step <= linear && bpf_skb_load_bytes_relative(context, linear - length - step,
                                                                   &byte, 1, BPF_HDR_START_NET))
            length += step;
    return length;
}

/* For anything but plain Ethernet. Sets network_offset, and returns the EtherType of what is there.
 */
SUBPROGRAM __u32 parse_link(struct hook_context *context, struct packet *packet)
{
    if (!packet)
        return 0;

    struct headers *ip = &packet->ip;
    const __be16 *type = NULL;

    if (setup.framing != XL_FRAMING_ETHERNET) {
        ip->network_offset = HOOK == HOOK_TC && setup.framing == XL_FRAMING_TUNNEL
                                 ? tunnel_header_length(context)
                                 : 0;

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

enum frame {
    FRAME_NOT_IP,
    FRAME_IP,
    FRAME_BURIED, /* under more VLAN tags than are read; the kernel may strip them all */
};

XL_INLINE enum frame parse_linear(struct hook_context *context, struct packet *packet)
{
    struct headers *ip = &packet->ip;
    const struct ethhdr *ethernet = bytes_at(context, ip, 0, sizeof(*ethernet));
    __be16 type = setup.framing == XL_FRAMING_ETHERNET && ethernet ? ethernet->h_proto : 0;

    packet->ppp_protocol_size = 0;
    ip->network_offset = ETH_HLEN;
    if (unlikely(type != bpf_htons(ETH_P_IP) && type != bpf_htons(ETH_P_IPV6))) {
        ip->traits = 0;
        type = parse_link(context, packet);
        if (ip->traits & IS_CUT)
            return FRAME_NOT_IP;
    }
    if (likely(parse_ip(context, ip, type)))
        return FRAME_IP;
    return is_vlan(type) ? FRAME_BURIED : FRAME_NOT_IP;
}

XL_INLINE __u32 header_bytes(const struct headers *ip)
{
    return ip->transport_offset - ip->network_offset + ip->transport_length;
}

#if HOOK == HOOK_TC
SUBPROGRAM enum frame parse_again(struct __sk_buff *skb, struct packet *packet)
{
    return packet ? parse_linear(skb, packet) : FRAME_NOT_IP;
}

/* A merged packet counts as its segments did. gso_segs is 0 if a guest or a tun merged it. */
XL_INLINE void count_segments(const struct __sk_buff *skb, struct packet *packet)
{
    struct headers *ip = &packet->ip;
    const __u32 size = skb->gso_size;

    if (!size)
        return;

    const __u32 headers = header_bytes(ip);

    packet->segments =
        skb->gso_segs ?: xl_max(1, (xl_excess(ip->bytes, headers) + size - 1) / size);
    ip->bytes += (packet->segments - 1) * headers;
}
#endif

XL_INLINE enum frame parse(struct hook_context *context, struct packet *packet)
{
    enum frame frame = parse_linear(context, packet);

    packet->segments = 1;
#if HOOK == HOOK_TC
    /* Some drivers leave even the IP header outside the linear part. */
    if (unlikely(packet->ip.traits & IS_CUT) &&
        !bpf_skb_pull_data(context, xl_min(context->len, MAX_PULLED_HEADERS)))
        frame = parse_again(context, packet);
    if (frame == FRAME_IP)
        count_segments(context, packet);
#endif
    if (unlikely(frame != FRAME_IP)) {
        packet->ip.bytes = xl_excess(frame_length(context), packet->ip.network_offset);
        packet->ip.traits = IS_NOT_IP;
    }
    return frame;
}

/*
 * From a frame to a struct packet. Plain frames are read in place; all others through helpers,
 * which also reach headers that are not in the linear part. Both ways share the decoding.
 */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "packet.h"

#define MAX_VLAN_TAGS         8
#define MAX_EXTENSION_HEADERS 8
#define VLAN_TAG_SIZE         4

#define IPV4_DONT_FRAGMENT   0x4000
#define IPV4_MORE_FRAGMENTS  0x2000
#define IPV4_FRAGMENT_OFFSET 0x1fff
#define IPV6_MORE_FRAGMENTS  0x0001
#define IPV6_FRAGMENT_OFFSET 0xfff8

#define TCP_HEADER_SIZE 20
#define UDP_HEADER_SIZE 8
#define TCP_SYN         0x02
#define TCP_ACK         0x10

enum frame {
    FRAME_NOT_IP,
    FRAME_IP,
    FRAME_BURIED, /* under more VLAN tags than are read; the kernel may strip them all */
};

/* The start of any transport header. Only TCP needs more than UDP_HEADER_SIZE of it. */
struct transport {
    union {
        __be16 source_port;
        __u8 icmp_type;
    };
    __be16 port;
    __be32 sequence;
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

XL_INLINE struct xl_address ipv6_address(const struct in6_addr *address)
{
    const __be32 *word = address->in6_u.u6_addr32;

    return (struct xl_address){
        .high = (__u64)bpf_ntohl(word[0]) << 32 | bpf_ntohl(word[1]),
        .low = (__u64)bpf_ntohl(word[2]) << 32 | bpf_ntohl(word[3]),
    };
}

XL_INLINE void decode_ipv4(const struct iphdr *ip, struct packet *packet)
{
    const __u16 fragment = bpf_ntohs(ip->frag_off);

    packet->family = XL_IPV4;
    packet->source.high = (__u64)bpf_ntohl(ip->saddr) << 32;
    packet->destination.high = (__u64)bpf_ntohl(ip->daddr) << 32;
    packet->protocol = ip->protocol;
    packet->hop_limit = ip->ttl;
    packet->bytes = bpf_ntohs(ip->tot_len);
    packet->transport_offset = packet->network_offset + ip->ihl * 4;
    if (unlikely(fragment & (IPV4_FRAGMENT_OFFSET | IPV4_MORE_FRAGMENTS))) {
        packet->traits = fragment & IPV4_FRAGMENT_OFFSET ? LATER_FRAGMENT : FIRST_FRAGMENT;
        packet->fragment_id = ip->id;
    }
}

XL_INLINE void decode_ipv6(const struct ipv6hdr *ip, struct packet *packet)
{
    packet->family = XL_IPV6;
    packet->source = ipv6_address(&ip->saddr);
    packet->destination = ipv6_address(&ip->daddr);
    packet->protocol = ip->nexthdr;
    packet->hop_limit = ip->hop_limit;
    packet->bytes = ip->payload_len ? sizeof(*ip) + bpf_ntohs(ip->payload_len) : 0;
    packet->transport_offset = packet->network_offset + sizeof(*ip);
}

XL_INLINE void decode_ports(const struct transport *header, struct packet *packet)
{
    packet->source_port = bpf_ntohs(header->source_port);
    packet->port = bpf_ntohs(header->port);
    packet->transport_length = UDP_HEADER_SIZE;
    packet->traits |= HAS_PORTS;
}

XL_INLINE void decode_tcp(const struct transport *header, struct packet *packet)
{
    decode_ports(header, packet);
    packet->transport_length = (header->data_offset >> 4) * 4;
    if ((header->flags & (TCP_SYN | TCP_ACK)) == TCP_SYN)
        packet->traits |= OPENS_CONNECTION;
}

XL_INLINE bool has_ports(__u8 protocol)
{
    return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_UDPLITE ||
           protocol == IPPROTO_SCTP || protocol == IPPROTO_DCCP;
}

XL_INLINE bool is_extension(__u8 protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_AH;
}

XL_INLINE bool is_vlan(__be16 type)
{
    return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD);
}

/* The IP header has been decoded, and UDP_HEADER_SIZE bytes follow it in the frame. */
XL_INLINE bool parse_plain_transport(const void *network, __u32 header_size, const void *end,
                                     struct packet *packet)
{
    const struct transport *transport = network + header_size;

    /* Padding after the IP length is no part of a header. */
    if (unlikely(packet->traits || packet->bytes > end - network))
        return false;
    if (packet->protocol == IPPROTO_UDP && packet->bytes >= header_size + UDP_HEADER_SIZE) {
        decode_ports(transport, packet);
        return true;
    }
    if (packet->protocol == IPPROTO_TCP && packet->bytes >= header_size + TCP_HEADER_SIZE &&
        (const void *)(transport + 1) <= end) {
        decode_tcp(transport, packet);
        return true;
    }
    return false;
}

/* Whole TCP and UDP packets with no options or extensions, under one VLAN tag at most. */
XL_INLINE bool parse_plain(const void *data, const void *end, struct packet *packet)
{
    const void *network = data + ETH_HLEN;

    if (!setup.ethernet || network + VLAN_TAG_SIZE > end)
        return false;

    __be16 type = ((const __be16 *)network)[-1];

    packet->network_offset = ETH_HLEN;
    if (unlikely(type != bpf_htons(ETH_P_IP) && is_vlan(type))) {
        type = ((const __be16 *)network)[1];
        network += VLAN_TAG_SIZE;
        packet->network_offset += VLAN_TAG_SIZE;
    }
    if (likely(type == bpf_htons(ETH_P_IP))) {
        const struct iphdr *ip = network;

        if (network + sizeof(*ip) + UDP_HEADER_SIZE > end || ip->ihl != sizeof(*ip) / 4)
            return false;
        decode_ipv4(ip, packet);
        return parse_plain_transport(network, sizeof(*ip), end, packet);
    }
    if (type != bpf_htons(ETH_P_IPV6) || network + sizeof(struct ipv6hdr) + UDP_HEADER_SIZE > end)
        return false;
    decode_ipv6(network, packet);
    return parse_plain_transport(network, sizeof(struct ipv6hdr), end, packet);
}

XL_INLINE bool load_transport(void *context, enum hook hook, const struct packet *packet, void *to,
                              __u32 size)
{
    return packet->transport_offset + size <= packet->network_offset + packet->bytes &&
           load_bytes(context, hook, packet->transport_offset, to, size);
}

XL_INLINE void skip_extensions(void *context, enum hook hook, struct packet *packet)
{
    XL_LOOP
    for (__u32 count = 0; count < MAX_EXTENSION_HEADERS; count++) {
        struct extension header;

        if (!is_extension(packet->protocol) || (packet->traits & LATER_FRAGMENT) ||
            !load_transport(context, hook, packet, &header, sizeof(header)))
            break;
        if (packet->protocol == IPPROTO_FRAGMENT) {
            if (header.fragment & bpf_htons(IPV6_FRAGMENT_OFFSET))
                packet->traits = LATER_FRAGMENT;
            else if (header.fragment & bpf_htons(IPV6_MORE_FRAGMENTS))
                packet->traits = FIRST_FRAGMENT;
            packet->fragment_id = header.fragment_id;
            packet->transport_offset += sizeof(header);
        } else if (packet->protocol == IPPROTO_AH) {
            packet->transport_offset += (header.length + 2) * 4;
        } else {
            packet->transport_offset += (header.length + 1) * 8;
        }
        packet->protocol = header.next;
    }
    if (is_extension(packet->protocol))
        packet->traits |= PROTOCOL_HIDDEN;
}

XL_INLINE void parse_transport(void *context, enum hook hook, struct packet *packet)
{
    struct transport header = {};

    if (packet->traits & LATER_FRAGMENT)
        return;
    if (packet->traits & PROTOCOL_HIDDEN) {
        packet->traits |= PORTS_HIDDEN;
    } else if (packet->protocol == IPPROTO_TCP) {
        if (load_transport(context, hook, packet, &header, TCP_HEADER_SIZE))
            decode_tcp(&header, packet);
        else
            packet->traits |= PORTS_HIDDEN;
    } else if (has_ports(packet->protocol)) {
        if (load_transport(context, hook, packet, &header, UDP_HEADER_SIZE))
            decode_ports(&header, packet);
        else
            packet->traits |= PORTS_HIDDEN;
    } else if (load_transport(context, hook, packet, &header, UDP_HEADER_SIZE)) {
        packet->icmp_type = header.icmp_type;
    }
}

/* Sets network_offset, and returns the EtherType of what stands there. */
XL_INLINE __be16 parse_link(void *context, enum hook hook, struct packet *packet)
{
    __be16 type = 0;

    if (!setup.ethernet) {
        __u8 first = 0;

        packet->network_offset = 0;
        load_bytes(context, hook, 0, &first, sizeof(first));
        return first >> 4 == 4 ? bpf_htons(ETH_P_IP)
                               : (first >> 4 == 6 ? bpf_htons(ETH_P_IPV6) : 0);
    }
    XL_LOOP
    for (__u32 tags = 0; tags <= MAX_VLAN_TAGS; tags++) {
        WRITE_ONCE(packet->network_offset, ETH_HLEN + tags * VLAN_TAG_SIZE);
        if (!load_bytes(context, hook, packet->network_offset - sizeof(type), &type, sizeof(type)))
            return 0;
        if (!is_vlan(type))
            break;
    }
    return type;
}

XL_INLINE __u32 frame_length(void *context, enum hook hook)
{
    const struct xl_control *control = setup.probed ? element(&xdplimit_ctl, 0) : NULL;

    if (control && control->probe.frame_length)
        return control->probe.frame_length;
    return hook == HOOK_XDP ? bpf_xdp_get_buff_len(context) : ((struct __sk_buff *)context)->len;
}

XL_INLINE enum frame parse_any(void *context, enum hook hook, struct packet *packet)
{
    const __be16 type = parse_link(context, hook, packet);
    const __u32 present = xl_excess(frame_length(context, hook), packet->network_offset);
    union {
        struct iphdr v4;
        struct ipv6hdr v6;
    } ip;

    packet->traits = 0;
    packet->bytes = present;
    if (type == bpf_htons(ETH_P_IP) &&
        load_bytes(context, hook, packet->network_offset, &ip.v4, sizeof(ip.v4)))
        decode_ipv4(&ip.v4, packet);
    else if (type == bpf_htons(ETH_P_IPV6) &&
             load_bytes(context, hook, packet->network_offset, &ip.v6, sizeof(ip.v6)))
        decode_ipv6(&ip.v6, packet);
    else
        return is_vlan(type) ? FRAME_BURIED : FRAME_NOT_IP;

    /* A packet merged to more than 64 KiB states no length. */
    if (!packet->bytes || packet->bytes > present)
        packet->bytes = present;
    if (packet->family == XL_IPV6)
        skip_extensions(context, hook, packet);
    else if (packet->transport_offset < packet->network_offset + sizeof(ip.v4))
        packet->transport_offset = packet->network_offset + packet->bytes;
    parse_transport(context, hook, packet);
    return FRAME_IP;
}

FOR_BOTH_HOOKS(enum frame, parse_any, struct packet *)

/* A merged packet counts as its segments did. gso_segs is 0 if a guest or a tun merged it. */
XL_INLINE void count_segments(const struct __sk_buff *skb, struct packet *packet)
{
    const __u32 size = skb->gso_size;

    if (!size)
        return;

    const __u32 headers =
        packet->transport_offset - packet->network_offset + packet->transport_length;

    packet->segments = skb->gso_segs;
    if (!packet->segments)
        packet->segments = xl_max(1, (xl_excess(packet->bytes, headers) + size - 1) / size);
    packet->bytes += (packet->segments - 1) * headers;
}

XL_INLINE bool parse_if_plain(void *context, enum hook hook, struct packet *packet)
{
    const struct xdp_md *xdp = context;
    const struct __sk_buff *skb = context;
    const void *data = (void *)(long)(hook == HOOK_XDP ? xdp->data : skb->data);
    const void *end = (void *)(long)(hook == HOOK_XDP ? xdp->data_end : skb->data_end);

    if (!parse_plain(data, end, packet))
        return false;
    packet->segments = 1;
    if (hook == HOOK_TC)
        count_segments(skb, packet);
    return true;
}

XL_INLINE enum frame parse(void *context, enum hook hook, struct packet *packet)
{
    if (likely(parse_if_plain(context, hook, packet)))
        return FRAME_IP;

    const enum frame frame = CALL_FOR_HOOK(parse_any, context, hook, packet);

    packet->segments = 1;
    if (hook == HOOK_TC && frame == FRAME_IP)
        count_segments(context, packet);
    return frame;
}

/*
 * Turning a SYN into the reset that answers it, in place. The reset is never longer than the SYN,
 * and what is left over is padding: a program behind libxdp's dispatcher may not resize a packet.
 */
#pragma once

#include "flows.h"

#define RESET_HOP_LIMIT 64

XL_INLINE bool store_bytes(struct hook_context *context, __u32 offset, void *from, __u32 size)
{
    return (HOOK == HOOK_TC
                ? bpf_skb_store_bytes((void *)context, offset, from, size, BPF_F_RECOMPUTE_CSUM)
                : bpf_xdp_store_bytes((void *)context, offset, from, size)) == 0;
}

XL_INLINE __sum16 fold(__u64 sum)
{
    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return (__sum16) ~(sum + (sum >> 16));
}

XL_INLINE __u32 sum_of(void *data, __u32 size, __u32 seed)
{
    return (__u32)bpf_csum_diff(NULL, 0, data, size, seed);
}

/* Nothing may answer a packet to or from a group, or from no address. */
XL_INLINE bool is_unicast(const struct headers *syn, const struct xl_address *address)
{
    const __u8 first_byte = address->high >> 56;

    if (syn->family == XL_IPV4)
        return first_byte != 0 && first_byte < 224;
    return first_byte != 0xff && (address->high || address->low);
}

XL_INLINE bool swap_stations(struct hook_context *context)
{
    struct ethhdr received;
    struct ethhdr answer;

    if (!load_bytes(context, 0, &received, sizeof(received)) ||
        ((received.h_dest[0] | received.h_source[0]) & 1))
        return false;
    __builtin_memcpy(answer.h_dest, received.h_source, ETH_ALEN);
    __builtin_memcpy(answer.h_source, received.h_dest, ETH_ALEN);
    return store_bytes(context, 0, &answer, 2 * ETH_ALEN);
}

/* Adds the two addresses to `sum`. Returns where the IP header ends, or 0. */
XL_INLINE __u32 write_network(struct hook_context *context, const struct headers *syn, __u32 *sum)
{
    const __u32 offset = syn->network_offset;

    if (syn->family == XL_IPV4) {
        struct iphdr ip = {
            .version = 4,
            .ihl = sizeof(ip) / 4,
            .tot_len = bpf_htons(sizeof(ip) + TCP_HEADER_SIZE),
            .frag_off = bpf_htons(IPV4_DONT_FRAGMENT),
            .ttl = RESET_HOP_LIMIT,
            .protocol = IPPROTO_TCP,
        };

        ip.saddr = bpf_htonl(syn->destination.high >> 32);
        ip.daddr = bpf_htonl(syn->source.high >> 32);
        ip.check = fold(sum_of(&ip, sizeof(ip), 0));
        *sum = sum_of(&ip.saddr, 2 * sizeof(ip.saddr), *sum);
        return store_bytes(context, offset, &ip, sizeof(ip)) ? offset + sizeof(ip) : 0;
    }

    struct ipv6hdr ip = {
        .version = 6,
        .payload_len = bpf_htons(TCP_HEADER_SIZE),
        .nexthdr = IPPROTO_TCP,
        .hop_limit = RESET_HOP_LIMIT,
    };

    write_ipv6(ip.saddr.in6_u.u6_addr32, &syn->destination);
    write_ipv6(ip.daddr.in6_u.u6_addr32, &syn->source);
    *sum = sum_of(&ip.saddr, 2 * sizeof(ip.saddr), *sum);
    return store_bytes(context, offset, &ip, sizeof(ip)) ? offset + sizeof(ip) : 0;
}

/* An skb may leave its checksum to the device; only these helpers get that case right too. */
XL_INLINE bool finish_skb(struct __sk_buff *skb, __u32 offset, __u32 pseudo_sum, __u32 header_sum)
{
    const __u32 checksum_offset = offset + offsetof(struct transport, checksum);

    bpf_skb_change_tail(skb, offset + TCP_HEADER_SIZE, 0);
    return !bpf_l4_csum_replace(skb, checksum_offset, 0, pseudo_sum, BPF_F_PSEUDO_HDR) &&
           !bpf_l4_csum_replace(skb, checksum_offset, 0, header_sum, 0);
}

/* The session header states the length of all that follows it. */
XL_INLINE bool write_pppoe_length(struct hook_context *context, const struct packet *packet,
                                  __u32 end)
{
    const __u32 payload = packet->ip.network_offset - packet->ppp_protocol_size;
    __be16 length = bpf_htons(end - payload);

    return store_bytes(context, payload - sizeof(length), &length, sizeof(length));
}

/* Returns whether the packet is now a reset, to be sent back. If not, it must be dropped. */
SUBPROGRAM bool make_reset(struct hook_context *context, const struct packet *packet)
{
    if (!packet)
        return false;

    const struct headers *syn = &packet->ip;
    struct transport tcp;

    if (!is_unicast(syn, &syn->source) || !is_unicast(syn, &syn->destination) ||
        !load_bytes(context, syn->transport_offset, &tcp, sizeof(tcp)) || (tcp.flags & TCP_RST) ||
        (setup.framing == XL_FRAMING_ETHERNET && !swap_stations(context)))
        return false;

    /* Acknowledging the SYN alone is right for a sender that put data on it, too. */
    tcp = (struct transport){
        .source_port = bpf_htons(syn->port),
        .port = bpf_htons(syn->source_port),
        .acknowledgment = bpf_htonl(bpf_ntohl(tcp.sequence) + 1),
        .data_offset = TCP_HEADER_SIZE / 4 << 4,
        .flags = TCP_RST | TCP_ACK,
    };

    __u32 pseudo_sum = bpf_htons(IPPROTO_TCP + TCP_HEADER_SIZE);
    const __u32 offset = write_network(context, syn, &pseudo_sum);
    const __u32 header_sum = sum_of(&tcp, sizeof(tcp), 0);

    if (HOOK != HOOK_TC)
        tcp.checksum = fold((__u64)pseudo_sum + header_sum);
    return offset && store_bytes(context, offset, &tcp, sizeof(tcp)) &&
           (!packet->ppp_protocol_size ||
            write_pppoe_length(context, packet, offset + sizeof(tcp))) &&
           (HOOK != HOOK_TC || finish_skb((void *)context, offset, pseudo_sum, header_sum));
}

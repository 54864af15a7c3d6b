/*
 * Turning a packet into its reply, in place. The reply is never longer than that, and what is left
 * over is padding: a program behind libxdp's dispatcher may not resize a packet.
 */
#pragma once

#include "tables/local.h"

#define REPLY_HOP_LIMIT 64
#define VLAN_ID_MASK    0x0fff

/* At TC through a helper: a program that can write in place makes the kernel copy every clone. */
XL_INLINE bool store_bytes(struct hook_context *context, __u32 offset, const void *from, __u32 size)
{
    if (HOOK == HOOK_TC)
        return !bpf_skb_store_bytes((void *)context, offset, from, size, BPF_F_RECOMPUTE_CSUM);

    void *to = (void *)(long)context->data + bounded(offset, MAX_OFFSET);

    if (to + size > (void *)(long)context->data_end)
        return false;
    __builtin_memcpy(__builtin_assume_aligned(to, 4), __builtin_assume_aligned(from, 4), size);
    return true;
}

/* Checksums are summed in host order, as halves of words. */
XL_INLINE __u64 sum_of(__u64 word)
{
    return (word >> 32) + (__u32)word;
}

XL_INLINE __be16 fold(__u64 sum)
{
    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return bpf_htons((__u16)(sum + (sum >> 16)));
}

XL_INLINE __u64 sum_of_addresses(const struct headers *ip)
{
    return sum_of(ip->source.high) + sum_of(ip->source.low) + sum_of(ip->destination.high) +
           sum_of(ip->destination.low);
}

/* Not a group's address, the loopback's or none. */
XL_INLINE bool is_unicast(const struct headers *asked, const struct xl_address *address)
{
    const __u8 first_byte = address->high >> 56;

    if (asked->family == XL_IPV4)
        return first_byte != 0 && first_byte < 224 &&
               (first_byte != IN_LOOPBACKNET || setup.is_loopback);
    return first_byte != 0xff &&
           (address->high || (address->low >> 32 != 0xffff && address->low > !setup.is_loopback));
}

/* Only what Linux itself would answer. An address that has proved itself from outside has moved. */
XL_INLINE bool may_answer(const struct packet *packet)
{
    const struct headers *asked = &packet->ip;

    if (!is_unicast(asked, &asked->source) || !is_unicast(asked, &asked->destination) ||
        (asked->tcp_flags & TCP_RST))
        return false;
    if (setup.is_loopback)
        return true;
    return (asked->source.high != asked->destination.high ||
            asked->source.low != asked->destination.low) &&
           (!is_own(packet, &asked->source) || (packet->found & IS_PROVEN)) &&
           (asked->family == XL_IPV6 ||
            !is_marked(address_mark(&asked->destination, XL_LOCAL_BROADCAST), flow_time(packet)));
}

/* The VLAN that the packet is seen to have come on, or 0. */
XL_INLINE __u16 vlan_of(struct hook_context *context, struct headers *asked)
{
#if HOOK == HOOK_TC
    if (context->vlan_present)
        return context->vlan_tci & VLAN_ID_MASK;
#endif
    const __be16 *tag =
        asked->network_offset > ETH_HLEN ? bytes_at(context, asked, ETH_HLEN, sizeof(*tag)) : NULL;

    return tag ? bpf_ntohs(*tag) & VLAN_ID_MASK : 0;
}

/* It takes the room of the packet's options or padding. */
XL_INLINE bool insert_tag(struct hook_context *context, struct headers *asked, __u16 vlan)
{
    const __be16 tag[3] __attribute__((aligned(4))) = {
        bpf_htons(ETH_P_8021Q), bpf_htons(vlan),
        asked->family == XL_IPV4 ? bpf_htons(ETH_P_IP) : bpf_htons(ETH_P_IPV6)};

    asked->network_offset += VLAN_TAG_SIZE;
    return store_bytes(context, 2 * ETH_ALEN, tag, sizeof(tag));
}

/*
 * Sends it where this side's own answers go. A switch floods frames for stations that it does not
 * know, and would move a neighbour's address here if the reply came in its name.
 */
SUBPROGRAM bool write_link(struct hook_context *context, struct packet *packet)
{
    const __u16 *stations = stations_of(context);

    if (!packet || !stations || ((stations[0] | stations[3]) & bpf_htons(0x0100)))
        return false;

    struct headers *asked = &packet->ip;
    __u16 reply[ETH_ALEN] __attribute__((aligned(4))) = {stations[3], stations[4], stations[5],
                                                         stations[0], stations[1], stations[2]};

    if (unlikely(station_of(reply + 3) != interface_of(packet)->station) &&
        !is_marked(station_mark(packet, station_of(reply + 3)), flow_time(packet)))
        return false;

    const __u64 key = path_key(packet, station_of(reply));
    const struct xl_return_path *path = path_place(key);

    if (path && unlikely(path->key == key)) {
        /* A driver may have taken the tag off, and native XDP neither shows nor restores it. */
        const bool lacks_tag =
            setup.is_native && asked->network_offset == ETH_HLEN && path->hop.vlan;

        if (lacks_tag && !insert_tag(context, asked, path->hop.vlan))
            return false;
        if (lacks_tag || vlan_of(context, asked) == (path->hop.vlan & VLAN_ID_MASK))
            __builtin_memcpy(reply, path->hop.station, ETH_ALEN);
    }
    return store_bytes(context, 0, reply, sizeof(reply));
}

/* Returns where the IP header ends, or 0. */
XL_INLINE __u32 write_network(struct hook_context *context, const struct headers *asked, __u16 size)
{
    const __u32 offset = asked->network_offset;

    if (asked->family == XL_IPV4) {
        const __u16 length = sizeof(struct iphdr) + size;
        struct iphdr ip = {
            .version = 4,
            .ihl = sizeof(ip) / 4,
            .tot_len = bpf_htons(length),
            .frag_off = bpf_htons(IPV4_DONT_FRAGMENT),
            .ttl = REPLY_HOP_LIMIT,
            .protocol = asked->protocol,
            .check = ~fold(0x4500 + length + IPV4_DONT_FRAGMENT + (REPLY_HOP_LIMIT << 8) +
                           asked->protocol + sum_of_addresses(asked)),
        };

        ip.saddr = bpf_htonl(asked->destination.high >> 32);
        ip.daddr = bpf_htonl(asked->source.high >> 32);
        return store_bytes(context, offset, &ip, sizeof(ip)) ? offset + sizeof(ip) : 0;
    }

    struct ipv6hdr ip = {
        .version = 6,
        .payload_len = bpf_htons(size),
        .nexthdr = asked->protocol,
        .hop_limit = REPLY_HOP_LIMIT,
    };

    write_ipv6(ip.saddr.in6_u.u6_addr32, &asked->destination);
    write_ipv6(ip.daddr.in6_u.u6_addr32, &asked->source);
    return store_bytes(context, offset, &ip, sizeof(ip)) ? offset + sizeof(ip) : 0;
}

/* The session header states the length of all that follows it. */
XL_INLINE bool write_pppoe_length(struct hook_context *context, const struct packet *packet,
                                  __u32 end)
{
    const __u32 payload = packet->ip.network_offset - packet->ppp_protocol_size;
    const __be16 length __attribute__((aligned(4))) = bpf_htons(end - payload);

    return store_bytes(context, payload - sizeof(length), &length, sizeof(length));
}

/* For a reply of `size` bytes from its transport header on. Returns where that goes, or 0. */
XL_INLINE __u32 start_reply(struct hook_context *context, struct packet *packet, __u16 size)
{
    if (!may_answer(packet) ||
        (setup.framing == XL_FRAMING_ETHERNET && !write_link(context, packet)))
        return 0;
    return write_network(context, &packet->ip, size);
}

/*
 * At TC the checksum must still be 0. An skb may leave it to the device, and only these helpers get
 * that case right too. They write a result of 0 as its other form, which UDP needs.
 */
XL_INLINE bool finish_reply(struct hook_context *context, const struct packet *packet, __u32 end,
                            __u32 checksum_offset, __u64 pseudo_sum, __u64 sum)
{
    if (packet->ppp_protocol_size && !write_pppoe_length(context, packet, end))
        return false;
    if (HOOK != HOOK_TC)
        return true;

    const __u64 flags =
        packet->ip.protocol == IPPROTO_UDP ? BPF_F_MARK_MANGLED_0 | BPF_F_MARK_ENFORCE : 0;
    struct __sk_buff *skb = (void *)context;

    bpf_skb_change_tail(skb, end, 0);
    return !bpf_l4_csum_replace(skb, checksum_offset, 0, fold(pseudo_sum), BPF_F_PSEUDO_HDR) &&
           !bpf_l4_csum_replace(skb, checksum_offset, 0, fold(sum), flags);
}

/*
 * `number` is what the reply acknowledges, or with no ACK among its flags, its sequence number.
 * Returns whether the packet is now the reply, to be sent back. If not, it must be dropped.
 */
SUBPROGRAM bool make_reply(struct hook_context *context, struct packet *packet, __u8 flags,
                           __u32 number)
{
    NOT_NULL(packet);

    const struct headers *asked = &packet->ip;
    const __u32 offset = start_reply(context, packet, TCP_HEADER_SIZE);
    const __u8 data_offset = TCP_HEADER_SIZE / 4 << 4;
    const __u64 pseudo_sum = sum_of_addresses(asked) + IPPROTO_TCP + TCP_HEADER_SIZE;
    const __u64 header_sum =
        (__u64)number + asked->port + asked->source_port + (data_offset << 8 | flags);
    const struct transport tcp = {
        .source_port = bpf_htons(asked->port),
        .port = bpf_htons(asked->source_port),
        .sequence = flags & TCP_ACK ? 0 : bpf_htonl(number),
        .acknowledgment = flags & TCP_ACK ? bpf_htonl(number) : 0,
        .data_offset = data_offset,
        .flags = flags,
        .checksum = HOOK == HOOK_TC ? 0 : ~fold(pseudo_sum + header_sum),
    };

    return offset && store_bytes(context, offset, &tcp, sizeof(tcp)) &&
           finish_reply(context, packet, offset + sizeof(tcp),
                        offset + offsetof(struct transport, checksum), pseudo_sum, header_sum);
}

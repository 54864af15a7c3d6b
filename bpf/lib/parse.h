/* From the frame at a hook to its headers, whatever the link, and merged or not. */
#pragma once

#include "lib/packet.h"
#include "xdplimit/parse.h"

#define MAX_TUNNEL_HEADERS 256  /* bytes */
#define MAX_PULLED_HEADERS 2048 /* likewise */

XL_INLINE __u32 bytes_in_hand(struct hook_context *context)
{
    return HOOK == HOOK_TC ? ((struct __sk_buff *)context)->len
                           : bpf_xdp_get_buff_len((void *)context);
}

XL_INLINE __u32 frame_length(struct hook_context *context)
{
    if (setup.probed && control.probe.frame_length)
        return control.probe.frame_length;
    return bytes_in_hand(context);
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

XL_INLINE bool has_ethernet(void)
{
    return setup.framing == XL_FRAMING_ETHERNET;
}

XL_INLINE __u32 outer_length(const struct hook_context *context)
{
    return HOOK == HOOK_TC && setup.framing == XL_FRAMING_TUNNEL ? tunnel_header_length(context)
                                                                 : 0;
}

enum frame {
    FRAME_NOT_IP,
    FRAME_IP,
    FRAME_BURIED, /* under more VLAN tags than are read; the kernel may strip them all */
};

/* For any frame whose headers are in the linear part. */
SUBPROGRAM enum frame parse_frame(struct hook_context *context, struct packet *packet)
{
    NOT_NULL(packet);

    struct headers *ip = &packet->ip;

    ip->traits = 0;
    ip->network_offset = ETH_HLEN;

    const __be16 type = parse_link(context, packet);

    if (ip->traits & IS_CUT)
        return FRAME_NOT_IP;
    if (parse_ip(context, ip, bounded(ip->network_offset, MAX_OFFSET), type))
        return FRAME_IP;
    return is_vlan(type) ? FRAME_BURIED : FRAME_NOT_IP;
}

XL_INLINE __u32 header_bytes(const struct headers *ip)
{
    return ip->transport_offset - ip->network_offset + ip->transport_length;
}

XL_INLINE __u32 payload_bytes(const struct packet *packet)
{
    return xl_excess(packet->ip.bytes, (__u64)packet->segments * header_bytes(&packet->ip));
}

/* The sequence number of its sender's next packet. Data on a SYN is often sent again. */
XL_INLINE __be32 next_sequence(const struct packet *packet)
{
    return bpf_htonl(bpf_ntohl(packet->ip.sequence) +
                     (packet->ip.tcp_flags & TCP_SYN ? 1 : payload_bytes(packet)));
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

XL_INLINE enum frame parse(struct hook_context *context, struct packet *packet)
{
    const struct ethhdr *ethernet = (void *)(long)context->data;
    enum frame frame = FRAME_IP;

    packet->ppp_protocol_size = 0;
    /* At a fixed offset, the same parser takes half the instructions. */
    if (unlikely(setup.framing != XL_FRAMING_ETHERNET ||
                 (void *)(ethernet + 1) > (void *)(long)context->data_end ||
                 !parse_ip(context, &packet->ip, ETH_HLEN, ethernet->h_proto)))
        frame = parse_frame(context, packet);
    packet->segments = 1;
    /* Some drivers leave even the IP header outside the linear part. */
    if (HOOK == HOOK_TC && unlikely(packet->ip.traits & IS_CUT) &&
        !bpf_skb_pull_data((void *)context, xl_min(bytes_in_hand(context), MAX_PULLED_HEADERS)))
        frame = parse_frame(context, packet);
    if (HOOK == HOOK_TC && frame == FRAME_IP)
        count_segments((void *)context, packet);
    if (unlikely(frame != FRAME_IP)) {
        packet->ip.bytes = xl_excess(frame_length(context), packet->ip.network_offset);
        packet->ip.traits = IS_NOT_IP;
    }
    return frame;
}

/* The table of handshakes: see xdplimit/handshake.h. */
#pragma once

#include "flows.h"

XL_INLINE __u64 handshake_hash(const struct xl_address *peer, __u16 port)
{
    return hash_of(peer->high, peer->low, port);
}

XL_INLINE struct xl_handshake_line *handshake_line(__u64 hash)
{
    return element(&xdplimit_handshakes, xl_scale(hash, XL_HANDSHAKE_LINES));
}

/* 0 once it has lapsed. Another CPU's clock may be a tick ahead. */
XL_INLINE __u32 time_left(const struct xl_handshake *handshake, const struct packet *packet)
{
    const __u32 left_ms = handshake->end_ms - (__u32)packet->now_ms;

    return left_ms < XL_HANDSHAKE_MS + 1000 ? left_ms : 0;
}

XL_INLINE struct xl_handshake *find_handshake(const struct packet *packet, __u64 hash)
{
    struct xl_handshake_line *line = handshake_line(hash);

    if (!line)
        return NULL;

    struct xl_handshake *handshake =
        &line->way[bounded(line->way[1].fingerprint == (__u32)hash, XL_HANDSHAKE_WAYS)];

    return handshake->fingerprint == (__u32)hash && time_left(handshake, packet) ? handshake : NULL;
}

/* Finds it, or else begins it in place of the older one of its line. */
XL_INLINE struct xl_handshake *claim_handshake(const struct packet *packet, __u64 hash)
{
    struct xl_handshake_line *line = handshake_line(hash);

    if (!line)
        return NULL;

    const bool is_second = line->way[0].fingerprint != (__u32)hash &&
                           (line->way[1].fingerprint == (__u32)hash ||
                            time_left(&line->way[1], packet) < time_left(&line->way[0], packet));
    struct xl_handshake *handshake = &line->way[bounded(is_second, XL_HANDSHAKE_WAYS)];

    if (handshake->fingerprint != (__u32)hash || !time_left(handshake, packet))
        *handshake = (struct xl_handshake){.fingerprint = hash};
    handshake->end_ms = packet->now_ms + XL_HANDSHAKE_MS;
    return handshake;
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

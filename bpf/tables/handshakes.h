/* The table of handshakes: see xdplimit/handshake.h. */
#pragma once

#include "lib/packet.h"

XL_INLINE __u64 handshake_hash(const struct xl_address *peer, __u16 port)
{
    return hash_of(peer->high, peer->low, port);
}

XL_INLINE struct xl_handshake_line *handshake_line(__u64 hash)
{
    return element(&xdplimit_handshakes, xl_scale(hash, XL_HANDSHAKE_LINES));
}

/* Those of the ways of its line. */
XL_INLINE __u8 *handshake_tags(__u64 hash)
{
    const __u32 line = xl_scale(hash, XL_HANDSHAKE_LINES);
    struct xl_handshake_tags *tags = element(&xdplimit_hs_tags, line / XL_HANDSHAKE_GROUP);

    return tags ? tags->line[bounded(line, XL_HANDSHAKE_GROUP)] : NULL;
}

XL_INLINE bool may_have_handshake(__u64 hash)
{
    const __u8 *tags = handshake_tags(hash);

    return tags && (tags[0] == (__u8)hash || tags[1] == (__u8)hash);
}

/* 0 once it has lapsed. Another CPU's clock may be a tick ahead. */
XL_INLINE __u32 time_left(const struct xl_handshake *handshake, const struct packet *packet)
{
    const __u32 left_ms = handshake->end_ms - (__u32)packet->now_ms;

    return left_ms < XL_HANDSHAKE_MS + 1000 ? left_ms : 0;
}

XL_INLINE struct xl_handshake *find_handshake(const struct packet *packet, __u64 hash)
{
    struct xl_handshake_line *line = may_have_handshake(hash) ? handshake_line(hash) : NULL;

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
    __u8 *tags = handshake_tags(hash);

    if (!line || !tags)
        return NULL;

    const bool is_second = line->way[0].fingerprint != (__u32)hash &&
                           (line->way[1].fingerprint == (__u32)hash ||
                            time_left(&line->way[1], packet) < time_left(&line->way[0], packet));
    struct xl_handshake *handshake = &line->way[bounded(is_second, XL_HANDSHAKE_WAYS)];

    if (handshake->fingerprint != (__u32)hash || !time_left(handshake, packet))
        *handshake = (struct xl_handshake){.fingerprint = hash};
    tags[bounded(is_second, XL_HANDSHAKE_WAYS)] = hash;
    handshake->end_ms = packet->now_ms + XL_HANDSHAKE_MS;
    return handshake;
}

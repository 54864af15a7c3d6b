/* Which sources and SYNs have been seen: see xdplimit/filter.h. */
#pragma once

#include "lib/packet.h"

#define BELOW_EPOCH (~0ULL >> 16)

XL_INLINE struct xl_filter_line *filter_line(__u64 hash)
{
    return element(&xdplimit_filter, xl_scale(hash, setup.geometry.filter_lines));
}

XL_INLINE struct xl_filter_queue *queue_in(struct xl_filter_line *line, __u64 hash)
{
    return &line->first_packets[((__u32)hash >> 16) * XL_FILTER_QUEUES >> 16];
}

/* All ones unless it has lapsed. A branch would hold up all that follows until the line arrives. */
XL_INLINE __u64 freshness(const struct xl_filter_queue *queue, const struct packet *packet)
{
    const __u16 epochs = (packet->now_ms >> XL_EPOCH_SHIFT) - (queue->word[1] >> 48);

    return (__u64)(((__s64)epochs - 2) >> 63);
}

/* Whether the source or the SYN of this hash has got in or tried of late. */
XL_INLINE bool was_seen(const struct packet *packet, __u64 hash)
{
    const __u64 pattern = xl_lanes_of(xl_fingerprint(hash));
    struct xl_filter_line *line = filter_line(hash);

    if (!line)
        return true;

    const struct xl_filter_queue *queue = queue_in(line, hash);
    const __u64 has_tried = xl_equal_lanes(queue->word[0], pattern) |
                            xl_equal_lanes(queue->word[1] & BELOW_EPOCH, pattern);

    return (has_tried & freshness(queue, packet)) | xl_equal_lanes(line->admitted, pattern) |
           xl_equal_lanes(line->returning, pattern);
}

XL_INLINE void note_try(const struct packet *packet, __u64 hash)
{
    struct xl_filter_line *line = filter_line(hash);

    if (!line)
        return;

    struct xl_filter_queue *queue = queue_in(line, hash);
    const __u64 is_fresh = freshness(queue, packet);
    const __u64 newer = queue->word[0] & is_fresh, older = queue->word[1] & is_fresh;

    WRITE_ONCE(queue->word[0], newer << 16 | xl_fingerprint(hash));
    WRITE_ONCE(queue->word[1],
               packet->now_ms >> XL_EPOCH_SHIFT << 48 | (older << 16 & BELOW_EPOCH) | newer >> 48);
}

/* Does both. Returns whether it was seen before. */
XL_INLINE bool remember(const struct packet *packet, __u64 hash)
{
    const bool is_known = was_seen(packet, hash);

    note_try(packet, hash);
    return is_known;
}

/* Makes it the newest of four, unless it is among them and not the next to go. */
XL_INLINE void keep_among(volatile __u64 *word, __u16 fingerprint)
{
    const __u64 others = *word << 16;

    if (!xl_equal_lanes(others, xl_lanes_of(fingerprint)))
        *word = others | fingerprint;
}

/* By address even under a wider key, or a flood that came back to a /24 would pass for a retry. */
XL_INLINE void note_admitted_source(const struct packet *packet, bool is_returning)
{
    const __u16 fingerprint = xl_fingerprint(packet->source_hash);
    struct xl_filter_line *line = filter_line(packet->source_hash);

    if (line && is_returning)
        keep_among(&line->returning, fingerprint);
    else if (line && !xl_equal_lanes(line->returning, xl_lanes_of(fingerprint)))
        keep_among(&line->admitted, fingerprint);
}

XL_INLINE __u64 hash_of_syn(const struct xl_address *source, __be32 sequence, __u16 source_port,
                            __u16 port)
{
    return hash_of(source->high, source->low ^ sequence, (__u32)source_port << 16 | port);
}

XL_INLINE __u64 syn_hash(const struct headers *ip)
{
    return hash_of_syn(&ip->source, ip->sequence, ip->source_port, ip->port);
}

/* Which sources have been seen: see xdplimit/filter.h. */
#pragma once

#include "packet.h"

/* By address even under a wider key, or a flood that came back to a /24 would pass for a retry. */
XL_INLINE __u64 filter_hash(const struct packet *packet)
{
    return xl_source_hash(&setup.geometry.seed, &packet->source, packet->family, packet->scope);
}

XL_INLINE struct xl_filter_line *filter_line(__u64 hash)
{
    return element(&xdplimit_filter, xl_scale(hash, setup.geometry.filter_lines));
}

/* Makes it the newest of four, unless it is among them and not the next to go. */
XL_INLINE void keep_among(__u64 *word, __u16 fingerprint)
{
    const __u64 others = READ_ONCE(*word) << 16;

    if (!xl_equal_lanes(others, xl_lanes_of(fingerprint)))
        WRITE_ONCE(*word, others | fingerprint);
}

XL_INLINE void note_admitted_source(const struct packet *packet, bool is_returning)
{
    const __u64 hash = filter_hash(packet);
    struct xl_filter_line *line = filter_line(hash);

    if (line)
        keep_among(is_returning ? &line->returning : &line->admitted, xl_fingerprint(hash));
}

/* Whether the source or the SYN of this hash has neither got in nor tried of late. Now it has. */
XL_INLINE bool is_first_sighting(const struct packet *packet, __u64 hash)
{
    const __u16 fingerprint = xl_fingerprint(hash), epoch = packet->now_ms >> XL_EPOCH_SHIFT;
    const __u64 pattern = xl_lanes_of(fingerprint), below_epoch = ~0ULL >> 16;
    struct xl_filter_line *line = filter_line(hash);

    if (!line)
        return false;

    struct xl_filter_queue *queue =
        &line->first_packets[((__u32)hash >> 16) * XL_FILTER_QUEUES >> 16];
    __u64 older = READ_ONCE(queue->word[1]);

    /* Without a branch, which would hold up all that follows until the line has arrived. */
    const __u64 is_fresh = (__u64)(((__s64)(__u16)(epoch - (older >> 48)) - 2) >> 63);
    const __u64 newer = READ_ONCE(queue->word[0]) & is_fresh;

    older &= is_fresh & below_epoch;
    if (unlikely(xl_equal_lanes(line->returning, pattern)))
        return false;
    if (unlikely(xl_equal_lanes(line->admitted, pattern) | xl_equal_lanes(newer, pattern) |
                 xl_equal_lanes(older, pattern))) {
        keep_among(&line->admitted, fingerprint);
        return false;
    }
    WRITE_ONCE(queue->word[0], newer << 16 | fingerprint);
    WRITE_ONCE(queue->word[1], (__u64)epoch << 48 | (older << 16 & below_epoch) | newer >> 48);
    return true;
}

/*
 * The sources of refused first packets, remembered so that their retries get in. Each bucket is
 * first in, first out, so the filter ages by fill. A fingerprint depends on the epoch, so it ages
 * by time too, and nothing ever has to be cleared. A bucket mistakes one first packet in 4096 for a
 * retry. A write that another CPU overwrites costs a client one more try.
 */
#pragma once

#include "acquaintances.h"

/* A first packet is remembered for 8 to 16 s. */
#define EPOCH_SHIFT 13

struct epoch {
    __u64 lanes;    /* its number as a Gray code, which differs from the last epoch's in one bit */
    __u64 compared; /* all bits but that one, so that the last epoch's fingerprints match too */
};

XL_INLINE void find_epoch(struct epoch *epoch, __u64 now_ms)
{
    const __u64 number = now_ms >> EPOCH_SHIFT;

    epoch->lanes = xl_lanes_of(number ^ number >> 1);
    epoch->compared = ~xl_lanes_of(number & -number);
}

/* `hash` is a source's filter_hash(). Reads nothing of the bucket yet. */
XL_INLINE struct xl_filter_bucket *first_packets_at(__u32 line, __u64 hash)
{
    return element(&xdplimit_filter, xl_first_packet_bucket(&setup.filter, line, hash));
}

XL_INLINE __u64 first_packet_pattern(__u64 hash, const struct epoch *epoch)
{
    return xl_lanes_of(hash) ^ epoch->lanes;
}

/* As xl_zero_lanes(). The top bits must be left out of `compared`, so it errs twice as often. */
XL_INLINE __u64 similar_lanes(const struct xl_filter_bucket *bucket, __u64 pattern, __u64 compared)
{
    return xl_zero_lanes((READ_ONCE(bucket->word[0]) ^ pattern) & compared) |
           xl_zero_lanes((READ_ONCE(bucket->word[1]) ^ pattern) & compared);
}

XL_INLINE void remember(struct xl_filter_bucket *bucket, __u64 pattern)
{
    const __u64 newer = READ_ONCE(bucket->word[0]);

    WRITE_ONCE(bucket->word[1], READ_ONCE(bucket->word[1]) << 16 | newer >> 48);
    WRITE_ONCE(bucket->word[0], newer << 16 | (__u16)pattern);
}

/* Remembers the source if this is its first packet. */
SUBPROGRAM bool is_retry(__u64 hash, __u64 now_ms)
{
    struct xl_filter_bucket *bucket = first_packets_at(xl_filter_line(&setup.filter, hash), hash);
    struct epoch epoch;

    if (!bucket)
        return false;
    find_epoch(&epoch, now_ms);

    const __u64 pattern = first_packet_pattern(hash, &epoch);

    if (xl_equal_lanes((READ_ONCE(bucket->word[0]) ^ pattern) & epoch.compared, 0) |
        xl_equal_lanes((READ_ONCE(bucket->word[1]) ^ pattern) & epoch.compared, 0))
        return true;
    remember(bucket, pattern);
    return false;
}

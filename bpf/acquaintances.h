/*
 * Which sources the ledger may hold under some rule, told by one lookup however many rules there
 * are. Their fingerprints stand behind the filter's, in buckets of the same kind: eight for each
 * source that the table holds. Only a charge adds one, so the newcomers guard bounds their churn
 * too, and they outlast the entries. A hit is a hint, which the ledger must confirm.
 */
#pragma once

#include "table.h"

/* A key that goes on being charged renews its fingerprint every 4 s. */
#define RENEWAL_SHIFT (12 - XL_SEEN_SHIFT)

XL_INLINE __u64 acquaintance_hash(__u64 address)
{
    const __u64 mixed = ((address >> 32) + setup.geometry.seed.word[2]) *
                        ((__u32)address + setup.geometry.seed.word[3]);
    const __u64 hash = (mixed ^ mixed >> 32) * XL_GOLDEN_RATIO;

    return hash ^ hash >> 32;
}

XL_INLINE struct xl_filter_bucket *acquaintance_bucket(__u64 hash)
{
    return element(&xdplimit_filter,
                   setup.geometry.filter_buckets + ((hash >> 32) * setup.geometry.sources >> 32));
}

/* 0 if the source is a stranger. */
XL_INLINE __u64 acquainted_lanes(__u64 address)
{
    const __u64 hash = acquaintance_hash(address);
    const struct xl_filter_bucket *bucket = acquaintance_bucket(hash);
    const __u64 pattern = (__u16)hash * LANE_LOWS;

    return bucket ? equal_lanes(READ_ONCE(bucket->word[0]), pattern) |
                        equal_lanes(READ_ONCE(bucket->word[1]), pattern)
                  : 0;
}

/* `address` is the first 64 bits of a key. */
XL_INLINE void acquaint(__u64 address)
{
    const __u64 hash = acquaintance_hash(address);
    struct xl_filter_bucket *bucket = acquaintance_bucket(hash);

    if (!bucket)
        return;

    const __u64 newer = READ_ONCE(bucket->word[0]);

    if (!equal_lanes(newer, (__u16)hash * LANE_LOWS)) {
        WRITE_ONCE(bucket->word[1], READ_ONCE(bucket->word[1]) << 16 | newer >> 48);
        WRITE_ONCE(bucket->word[0], newer << 16 | (__u16)hash);
    }
}

/*
 * The newcomers guard's filter, which tells from two reads whether a source is tracked and whether
 * it has sent before. The map is a row of blocks, and an address belongs to one, so both reads fall
 * in one page. A block starts with a line of two buckets:
 *
 *   words 0-2  acquaintances: twelve sources that the ledger may hold under some rule
 *   word 3     a deferred charge
 *
 * Each of its other buckets holds eight first packets.
 */
#pragma once

#include "xdplimit/lanes.h"
#include "xdplimit/ledger.h"

#define XL_LINE_BUCKETS       2
#define XL_ACQUAINTANCE_WORDS 3
#define XL_DEFERRAL_WORD      3

/* Fingerprints stand in lanes, the newest in the low bits of the first word. */
struct xl_filter_bucket {
    __u64 word[2];
};

struct xl_filter_shape {
    __u32 blocks;
    __u32 block_buckets;
};

/* Blocks are as large as leaves one for each source that the table holds, within these bounds. */
#define XL_SMALLEST_BLOCK 4
#define XL_LARGEST_BLOCK  8

XL_INLINE struct xl_filter_shape xl_filter_shape_of(__u32 buckets, __u32 sources)
{
    const __u32 block_buckets =
        (__u32)xl_max(XL_SMALLEST_BLOCK, xl_min(buckets / sources & ~1U, XL_LARGEST_BLOCK));

    return (struct xl_filter_shape){buckets / block_buckets, block_buckets};
}

/* The top half chooses the block, the next 16 bits the bucket, and the rest are the fingerprint. */
XL_INLINE __u64 xl_filter_hash(const volatile struct xl_seed *seed, __u64 high, __u64 low)
{
    __u64 hash = ((high >> 32) + seed->word[2]) * ((__u32)high + seed->word[3]);

    if (low)
        hash += (low >> 32) * seed->word[0] + (__u32)low * seed->word[1];
    hash = (hash ^ hash >> 32) * XL_GOLDEN_RATIO;
    return hash ^ hash >> 32;
}

/* The number of the line's first bucket. */
XL_INLINE __u32 xl_filter_line(const volatile struct xl_filter_shape *shape, __u64 hash)
{
    return (__u32)((hash >> 32) * shape->blocks >> 32) * shape->block_buckets;
}

XL_INLINE __u32 xl_first_packet_bucket(const volatile struct xl_filter_shape *shape, __u32 line,
                                       __u64 hash)
{
    return line + XL_LINE_BUCKETS +
           (((__u32)hash >> 16) * (shape->block_buckets - XL_LINE_BUCKETS) >> 16);
}

/* 15 bits, for xl_zero_lanes(). */
XL_INLINE __u16 xl_acquaintance_print(__u64 hash)
{
    return hash & 0x7fff;
}

/*
 * Moves a source to the front of a line's acquaintances, unless it is among the first four. It
 * takes nine others at least to push it out, and a whole table has 1.25 for each line. CPUs write
 * without a lock; what one overwrites comes back at the next renewal.
 */
XL_INLINE void xl_acquaint(__u64 *const words[XL_ACQUAINTANCE_WORDS], __u64 hash)
{
    __u64 carried = xl_acquaintance_print(hash);
    const __u64 pattern = xl_lanes_of(carried);

    if (xl_equal_lanes(*words[0], pattern))
        return;
    XL_UNROLL
    for (__u32 index = 0; index < XL_ACQUAINTANCE_WORDS; index++) {
        const __u64 word = *words[index];
        const __u64 found = xl_equal_lanes(word, pattern);
        const __u64 moving = found ^ (found - 1); /* the lanes up to its old one, or all */

        *words[index] = (word & ~moving) | ((word << 16 | carried) & moving);
        if (found)
            return;
        carried = word >> 48;
    }
}

/* A deferred charge is 32 bits of its key's xl_hash(), above the low bits of the time it lapses. */
XL_INLINE __u64 xl_deferred_charge(__u64 key_hash, __u64 lapse_ms)
{
    return key_hash << 32 | (__u32)lapse_ms;
}

XL_INLINE bool xl_is_charge_of(__u64 charge, __u64 key_hash)
{
    return charge >> 32 == (__u32)key_hash;
}

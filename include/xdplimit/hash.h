/* The keyed hash behind every table. */
#pragma once

#include "xdplimit/base.h"

#define XL_GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

/* Random for each limiter, so that nobody can choose keys that collide. */
struct xl_seed {
    __u64 word[5];
};

/* Pair-multiply: two inputs collide with probability 2^-32 at most. The rest spreads the bits. */
XL_INLINE __u64 xl_hash(const volatile struct xl_seed *seed, __u64 high, __u64 low, __u32 extra)
{
    __u64 hash =
        ((high >> 32) + seed->word[0]) * ((__u32)high + seed->word[1]) + extra * seed->word[4];

    if (low)
        hash += ((low >> 32) + seed->word[2]) * ((__u32)low + seed->word[3]);
    hash = (hash ^ hash >> 32) * XL_GOLDEN_RATIO;
    return hash ^ hash >> 32;
}

/* Of one source, whatever a rule's key. */
XL_INLINE __u64 xl_source_hash(const volatile struct xl_seed *seed, const struct xl_address *source,
                               enum xl_family family, enum xl_scope scope)
{
    return xl_hash(seed, source->high, scope == XL_SCOPE_LINK_LOCAL ? source->low : 0, family);
}

/* A word holds four 16-bit fingerprints, in lanes that are compared at once. */
XL_INLINE __u64 xl_lanes_of(__u16 value)
{
    return value * 0x0001000100010001ULL;
}

/* Sets the top bit of each lane that equals the pattern's, and seldom of the one above. */
XL_INLINE __u64 xl_equal_lanes(__u64 word, __u64 pattern)
{
    const __u64 difference = word ^ pattern;

    return (difference - xl_lanes_of(1)) & ~difference & xl_lanes_of(0x8000);
}

/* Never 0, which marks a free lane. */
XL_INLINE __u16 xl_fingerprint(__u64 hash)
{
    return (__u16)hash ?: 1;
}

/* Four 16-bit lanes in a word, compared at once. */
#pragma once

#include "xdplimit/base.h"

#define XL_LANE_LOWS  0x0001000100010001ULL
#define XL_LANE_HIGHS 0x8000800080008000ULL

XL_INLINE __u64 xl_lanes_of(__u16 value)
{
    return value * XL_LANE_LOWS;
}

/* Sets the top bit of each lane that equals the pattern's, and seldom of the one above. */
XL_INLINE __u64 xl_equal_lanes(__u64 word, __u64 pattern)
{
    const __u64 difference = word ^ pattern;

    return (difference - XL_LANE_LOWS) & ~difference & XL_LANE_HIGHS;
}

/*
 * For words whose lanes have no top bit: the result has one if any lane is 0. Several results may
 * be ORed before xl_any_zero() tests them.
 */
XL_INLINE __u64 xl_zero_lanes(__u64 word)
{
    return word - XL_LANE_LOWS;
}

XL_INLINE bool xl_any_zero(__u64 zero_lanes)
{
    return zero_lanes & XL_LANE_HIGHS;
}

/*
 * Credit lets a busy key be admitted without the lock. It is room that has been charged in advance,
 * that any CPU may take from by compare-and-swap, and that holds for one tick. Whoever next takes
 * the lock first refunds what is left, before any time passes for the usage, so none is ever
 * stranded.
 *
 * It shares a word with the end of a block, since an entry never has both: bit 63, then the low
 * bits of the time, then the amount.
 */
#pragma once

#include "xdplimit/base.h"

#define XL_CREDIT_BITS 24
#define XL_MAX_CREDIT  ((1U << XL_CREDIT_BITS) - 1)

XL_INLINE __u64 xl_credit_word(__u64 now_ms, __u32 amount)
{
    return 1ULL << 63 | now_ms << XL_CREDIT_BITS | amount;
}

XL_INLINE bool xl_credit_is_of(__u64 word, __u64 now_ms)
{
    return (word ^ xl_credit_word(now_ms, 0)) >> XL_CREDIT_BITS == 0;
}

XL_INLINE __u32 xl_credit_left(__u64 word)
{
    return (__s64)word < 0 ? word & XL_MAX_CREDIT : 0;
}

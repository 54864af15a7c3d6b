/*
 * Hints tell that a forged packet has no flow, or that its source is no regular, without a search.
 * A bucket has eight, and each live entry sets the one that its fingerprint names. At a byte for a
 * bucket they stay in the CPU's cache under a flood. They err only toward a search, and as an entry
 * sets just one, even a full table leaves a third of them clear.
 *
 * A search in vain withdraws a hint whose entries have lapsed, and then looks again, in case
 * another CPU has just added one.
 */
#pragma once

#include "xdplimit/flow.h"
#include "xdplimit/regulars.h"

#define XL_BUCKET_HINTS   8
#define XL_HINTED_BUCKETS 8 /* in one word */

XL_INLINE __u64 xl_hint(__u32 bucket, __u64 fingerprint)
{
    return 1ULL << (bucket % XL_HINTED_BUCKETS * XL_BUCKET_HINTS +
                    (__u32)fingerprint % XL_BUCKET_HINTS);
}

/* After its entry is in place. `word` is that of the entry's bucket. */
XL_INLINE void xl_give_hint(__u64 *word, __u64 hint)
{
    if (!(*(volatile __u64 *)word & hint))
        __sync_fetch_and_or(word, hint);
}

/* The hints of a bucket's flows. Each lasts a little longer, as CPUs disagree on the time. */
XL_INLINE __u64 xl_hints_of_flows(const struct xl_flow_bucket *flows, __u32 bucket, __u64 now_ms)
{
    __u64 hints = 0;

    XL_REREAD();
    XL_LOOP
    for (__u32 way = 0; way < XL_FLOW_WAYS; way++) {
        const union xl_flow flow = flows->way[way];

        hints |= xl_hint(bucket, flow.fingerprint) &
                 xl_mask_below(now_ms >> XL_FLOW_TIME_SHIFT, flow.end + 1ULL);
    }
    return hints;
}

XL_INLINE __u64 xl_hints_of_seniors(const struct xl_seniority_bucket *seniors, __u32 bucket,
                                    __u64 now_ms)
{
    __u64 hints = 0;

    XL_REREAD();
    XL_LOOP
    for (__u32 way = 0; way < XL_SENIORITY_WAYS; way++) {
        const union xl_seniority sender = seniors->way[way];
        const __u64 idle = (xl_seniority_time(now_ms) + 1 - sender.last) % XL_SENIORITY_TIMES;

        hints |= xl_hint(bucket, sender.fingerprint) & ~xl_mask_below(sender.age, XL_SENIOR_AGE) &
                 xl_mask_below(idle, XL_SENIORITY_LIFETIME + 1);
    }
    return hints;
}

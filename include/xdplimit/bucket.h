/*
 * A token bucket, kept as what is missing from it: spent + spent_part / period_ms tokens. Both
 * factors of every product are below 2^32, so the arithmetic is exact at any rate and never drifts.
 */
#pragma once

#include "xdplimit/usage.h"

/* In whole tokens, to be set against the whole part of the capacity. */
XL_INLINE __u64 xl_bucket_missing(const struct xl_usage *usage, const struct xl_limit *limit)
{
    return usage->spent + (usage->spent_part > limit->capacity_part);
}

XL_INLINE void xl_bucket_advance(struct xl_usage *usage, const struct xl_limit *limit, __u64 now_ms)
{
    __u64 elapsed_ms = xl_excess(now_ms, usage->at_ms);
    __u64 whole = 0;

    /* A bucket that was made smaller is empty, not in debt. */
    if (xl_bucket_missing(usage, limit) > limit->capacity + usage->debt) {
        usage->spent = limit->capacity + usage->debt;
        usage->spent_part = limit->capacity_part;
    }
    if (!elapsed_ms)
        return;
    usage->at_ms = now_ms;
    if (elapsed_ms >= limit->period_ms) {
        const __u64 periods = elapsed_ms / limit->period_ms;

        whole = xl_min(periods, usage->spent / limit->amount + 1) * limit->amount;
        elapsed_ms -= periods * limit->period_ms;
    }

    const __u64 parts = elapsed_ms * limit->refill_part;
    const __u64 carried = parts / limit->period_ms;
    const __u32 part = (__u32)(parts - carried * limit->period_ms);
    const bool borrow = part > usage->spent_part;

    whole += elapsed_ms * limit->refill + carried + borrow;
    if (whole > usage->spent) {
        usage->spent = 0;
        usage->spent_part = 0;
    } else {
        usage->spent -= whole;
        usage->spent_part += (borrow ? limit->period_ms : 0) - part;
    }
}

/* Whole tokens. */
XL_INLINE __u64 xl_bucket_room(const struct xl_usage *usage, const struct xl_limit *limit)
{
    return xl_excess(limit->capacity, xl_bucket_missing(usage, limit));
}

XL_INLINE void xl_bucket_add(struct xl_usage *usage, const struct xl_limit *limit, __u64 cost)
{
    usage->debt = xl_debt_of(xl_excess(xl_bucket_missing(usage, limit) + cost, limit->capacity));
    usage->spent = xl_min(usage->spent + cost, limit->capacity + usage->debt);
}

/* For a bucket with no room. */
XL_INLINE __u64 xl_bucket_room_at(const struct xl_usage *usage, const struct xl_limit *limit)
{
    const __u64 missing = (usage->spent + 1 - limit->capacity) * limit->period_ms +
                          usage->spent_part - limit->capacity_part;

    return usage->at_ms + (missing + limit->amount - 1) / limit->amount;
}

/* A limit, and what one key has spent of it: the arguments of every algorithm. */
#pragma once

#include "xdplimit/base.h"

#define XL_SLICES 16

/* Made by xl_limit_of(). */
struct xl_limit {
    __u64 amount;
    __u64 capacity;      /* the most that may stand spent: the amount, or a bucket's size */
    __u64 refill;        /* bucket: whole tokens a millisecond */
    __u32 refill_part;   /* and the rest, in 1/period_ms of a token */
    __u32 capacity_part; /* bucket: likewise */
    __u32 period_ms;
    __u32 slice_ms; /* sliding: admissions closer than this share a slice */
    enum xl_algorithm algorithm;
    __u32 unused;
};

struct xl_slice {
    __u32 last_ms; /* the low bits of the time of its last admission */
    __u32 packed_amount;
};

/* Most admissions touch only what stands before `slices`. With that zero, nothing is spent. */
struct xl_usage {
    __u64 at_ms : 48; /* sliding: the last admission; windows: their end; bucket: the last refill */
    __u64 first_slice : 8;
    __u64 slice_count : 8;
    __u64 spent;
    __u64 open_amount; /* sliding: the part of `spent` in the newest slice */
    __u32 debt;        /* what was admitted past the capacity */
    union {
        __u32 open_span_ms; /* sliding: from the newest slice's first admission to its last */
        __u32 spent_part;   /* bucket: in 1/period_ms of a token */
    };
    struct xl_slice slices[XL_SLICES]; /* sliding: the closed slices, a ring */
};

XL_INLINE void xl_usage_clear(struct xl_usage *usage)
{
    usage->at_ms = 0;
    usage->first_slice = 0;
    usage->slice_count = 0;
    usage->spent = 0;
    usage->open_amount = 0;
    usage->debt = 0;
    usage->spent_part = 0;
}

XL_INLINE __u32 xl_debt_of(__u64 excess)
{
    return (__u32)xl_min(excess, ~0U);
}

/* Each whole period in which a key sent nothing pays off one amount. */
XL_INLINE void xl_pay_debt(struct xl_usage *usage, const struct xl_limit *limit, __u64 periods)
{
    const __u64 paid = (__u64)xl_debt_of(periods) * xl_debt_of(limit->amount);

    usage->debt = (__u32)xl_excess(usage->debt, paid);
}

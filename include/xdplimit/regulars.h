/*
 * Regulars first. A budget that many sources share admits the others only while more room is left
 * than its regulars are about to need. That reserve follows what they have asked for of late.
 */
#pragma once

#include "xdplimit/usage.h"

/* How long sources have been sending, in units of 128 ms. */
#define XL_SENIORITY_SHIFT        7
#define XL_SENIORITY_WAYS         8
#define XL_SENIORITY_TIMES        (1U << 30)
#define XL_SENIORITY_FINGERPRINTS (1 << 26)

enum xl_seniority_time {
    /* Ten packets, one a second, span 9 s. */
    XL_SENIOR_AGE = 9000 >> XL_SENIORITY_SHIFT,
    XL_SHORTEST_STEP = 512 >> XL_SENIORITY_SHIFT,
    XL_LONGEST_STEP = 5000 >> XL_SENIORITY_SHIFT, /* so that two stray packets make no regular */
    XL_SENIORITY_RENEWAL = 60000 >> XL_SENIORITY_SHIFT,
    XL_SENIORITY_LIFETIME = 600000 >> XL_SENIORITY_SHIFT,
};

union xl_seniority {
    struct {
        __u64 age : 8;
        __u64 fingerprint : 26;
        __u64 last : 30;
    };
    __u64 word;
};

struct xl_seniority_bucket {
    union xl_seniority way[XL_SENIORITY_WAYS];
};

XL_INLINE __u32 xl_seniority_time(__u64 now_ms)
{
    return (now_ms >> XL_SENIORITY_SHIFT) % XL_SENIORITY_TIMES;
}

/* Another CPU's clock may be one unit ahead. */
XL_INLINE __u32 xl_seniority_idle(union xl_seniority seniority, __u32 now)
{
    return xl_excess((now + 1 - seniority.last) % XL_SENIORITY_TIMES, 1);
}

/* The way for a new source: one that has lapsed, or else the youngest and longest silent. */
XL_INLINE __u32 xl_seniority_victim(const struct xl_seniority_bucket *bucket, __u64 hash, __u32 now)
{
    __u64 least = ~0ULL >> 1;

    XL_LOOP
    for (__u32 way = 0; way < XL_SENIORITY_WAYS; way++) {
        const union xl_seniority each = bucket->way[way];
        const __u64 idle = (now + 1 - each.last) % XL_SENIORITY_TIMES;
        const __u64 is_alive =
            xl_mask_below(0, each.word >> 1) & xl_mask_below(idle, XL_SENIORITY_LIFETIME + 1);
        const __u64 rank =
            1 + (((__u64)each.age << 16 | (XL_SENIORITY_LIFETIME + 1 - idle)) & is_alive);
        const __u64 is_other =
            xl_mask_below(0, each.fingerprint ^ hash % XL_SENIORITY_FINGERPRINTS);

        least = xl_lesser(least, (rank & is_other) * XL_SENIORITY_WAYS + way);
    }
    return least % XL_SENIORITY_WAYS;
}

/* NULL unless the source has sent within its lifetime. */
XL_INLINE union xl_seniority *xl_seniority_find(struct xl_seniority_bucket *bucket, __u64 hash,
                                                __u32 now)
{
    XL_UNROLL
    for (__u32 way = 0; way < XL_SENIORITY_WAYS; way++)
        if (bucket->way[way].fingerprint == hash % XL_SENIORITY_FINGERPRINTS)
            return xl_seniority_idle(bucket->way[way], now) < XL_SENIORITY_LIFETIME
                       ? &bucket->way[way]
                       : (union xl_seniority *)0;
    return (union xl_seniority *)0;
}

XL_INLINE bool xl_is_senior(struct xl_seniority_bucket *bucket, __u64 hash, __u32 now)
{
    const union xl_seniority *seniority = xl_seniority_find(bucket, hash, now);

    return seniority && seniority->age >= XL_SENIOR_AGE;
}

/* Whether a packet now would change nothing of it. */
XL_INLINE bool xl_seniority_is_fresh(union xl_seniority seniority, __u32 now)
{
    return xl_seniority_idle(seniority, now) <
           (seniority.age >= XL_SENIOR_AGE ? XL_SENIORITY_RENEWAL : XL_SHORTEST_STEP);
}

/*
 * Ages a source that has been admitted. During a shortage it stays as old as it was. Returns
 * whether it has just become a senior, or been renewed as one.
 */
XL_INLINE bool xl_seniority_note(struct xl_seniority_bucket *bucket, __u64 hash, __u32 now,
                                 bool is_short)
{
    union xl_seniority *place = &bucket->way[xl_seniority_victim(bucket, hash, now)];
    const union xl_seniority before = *place;
    const __u32 idle = xl_seniority_idle(before, now);
    union xl_seniority after = {.fingerprint = hash, .last = now};

    if (before.fingerprint == after.fingerprint && idle < XL_SENIORITY_LIFETIME) {
        if (xl_seniority_is_fresh(before, now) || (is_short && before.age < XL_SENIOR_AGE))
            return false;
        after.age = xl_min(before.age + xl_min(idle, XL_LONGEST_STEP), XL_SENIOR_AGE);
    } else if (is_short) {
        return false;
    }
    /* A barrier, so that a hint which is being withdrawn is given again. */
    __sync_lock_test_and_set(&place->word, after.word);
    return after.age >= XL_SENIOR_AGE;
}

/* One for each rule slot, and then those of destinations. */
#define XL_DEMANDS 8192

/* What regulars have asked of one budget. It is an estimate, written without a lock. */
struct xl_demand {
    __u64 amount; /* since since_ms */
    __u64 slice_amount;
    __u64 peak[2];        /* the most in one slice: of late, and before that */
    __u64 short_until_ms; /* no source grows older under this budget before then */
    __u32 since_ms;       /* these three are low bits */
    __u32 last_ms;
    __u32 slice_start_ms;
    __u32 packets;
    __u32 owner;
    __u32 gap_ms; /* their longest silence of late */
};

#define XL_LEAST_DEMAND_SPAN_MS 2000
#define XL_LEAST_PAUSE_MS       15000 /* a silence this long, or as long as the span, is no departure */
#define XL_MOST_DEMAND_SPAN_MS  (24ULL * 3600 * 1000)

/* A budget still counts as short for this long after its room has returned. */
#define XL_SHORTAGE_TAIL_MS 2000

/* Starts it afresh, unless it is that owner's already. */
XL_INLINE void xl_demand_take(struct xl_demand *demand, __u32 owner)
{
    if (demand->owner == owner)
        return;
    demand->packets = 0;
    demand->short_until_ms = 0;
    demand->owner = owner;
}

/* For a refusal by a budget that has no room until then. It writes about once a second. */
XL_INLINE void xl_demand_note_shortage(struct xl_demand *demand, __u64 until_ms)
{
    if (demand->short_until_ms < until_ms + XL_SHORTAGE_TAIL_MS / 2)
        demand->short_until_ms = until_ms + XL_SHORTAGE_TAIL_MS;
}

/* CPUs disagree on the time by a tick. */
XL_INLINE __u32 xl_since(__u32 then_ms, __u32 now_ms)
{
    return xl_excess((__u32)(now_ms + 16 - then_ms), 16);
}

/* They have left once they are silent for three times as long as they have been of late. */
XL_INLINE bool xl_has_regulars(const struct xl_demand *demand, __u32 now_ms)
{
    const __u64 silent_ms = xl_since(demand->last_ms, now_ms);

    return demand->packets && silent_ms <= xl_max(XL_LEAST_DEMAND_SPAN_MS, 3ULL * demand->gap_ms);
}

XL_INLINE void xl_demand_add(struct xl_demand *demand, const struct xl_limit *limit, __u32 now_ms,
                             __u32 cost)
{
    const __u32 span_ms =
        xl_min(xl_max(limit->period_ms, XL_LEAST_DEMAND_SPAN_MS), XL_MOST_DEMAND_SPAN_MS);
    const __u32 elapsed_ms = xl_since(demand->since_ms, now_ms);
    const __u32 silent_ms = xl_since(demand->last_ms, now_ms);

    demand->gap_ms = xl_max(demand->gap_ms, silent_ms);
    if (!demand->packets || silent_ms > xl_max(span_ms, XL_LEAST_PAUSE_MS)) {
        demand->amount = demand->slice_amount = demand->peak[0] = demand->peak[1] = 0;
        demand->packets = demand->gap_ms = 0;
        demand->since_ms = demand->slice_start_ms = now_ms;
    } else if (elapsed_ms >= 2 * span_ms || demand->packets >> 31) {
        demand->amount /= 2;
        demand->packets -= demand->packets / 2;
        demand->gap_ms = xl_max(demand->gap_ms / 2, silent_ms);
        demand->since_ms += elapsed_ms / 2;
        demand->peak[1] = demand->peak[0];
        demand->peak[0] = 0;
    }
    if (xl_since(demand->slice_start_ms, now_ms) > limit->period_ms / XL_SLICES) {
        demand->slice_start_ms = now_ms;
        demand->slice_amount = 0;
    }
    demand->last_ms = now_ms;
    demand->packets++;
    __sync_fetch_and_add(&demand->amount, cost);
    demand->peak[0] = xl_max(demand->peak[0], __sync_add_and_fetch(&demand->slice_amount, cost));
}

/*
 * Their largest burst, a quarter more than they will ask for until room next returns, and a margin
 * for bursts that come close together. In a window, room returns at its end, `window_left_ms` from
 * now, so the reserve is given out as that nears.
 * Half of a bucket stays open, or it would overflow unused.
 */
XL_INLINE __u64 xl_reserve_for(const struct xl_demand *demand, const struct xl_limit *limit,
                               __u32 now_ms, __u32 window_left_ms)
{
    if (!xl_has_regulars(demand, now_ms))
        return 0;

    const bool is_window = limit->algorithm == XL_FIXED || limit->algorithm == XL_ANCHORED;
    const __u64 ahead_ms = is_window ? window_left_ms : limit->period_ms / XL_SLICES;
    const __u64 elapsed_ms = xl_max(xl_since(demand->since_ms, now_ms), 1000);
    const __u64 expected = demand->amount / elapsed_ms * ahead_ms +
                           (demand->amount % elapsed_ms * ahead_ms + elapsed_ms / 2) / elapsed_ms;
    const __u64 peak = xl_max(demand->peak[0], demand->peak[1]);
    const __u64 usual = peak + expected + expected / 4;

    if (limit->algorithm == XL_BUCKET)
        return xl_min(usual, limit->capacity / 2);

    /* Chance takes a period's demand further from its mean than a slice's. The factors are tuned.
     */
    const __u64 slice_mean = demand->amount / (elapsed_ms * XL_SLICES / limit->period_ms + 1);
    const __u64 margin = xl_min(3 * xl_excess(peak, slice_mean), XL_SLICES * slice_mean);
    const __u64 slices =
        is_window ? XL_SLICES / 3 + window_left_ms / (limit->period_ms / XL_SLICES + 1) : XL_SLICES;

    return xl_min(usual + margin * xl_min(slices, XL_SLICES) / XL_SLICES, limit->capacity);
}

_Static_assert(sizeof(struct xl_demand) == 64, "one cache line");

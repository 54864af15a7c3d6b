/*
 * The algorithms, as pure functions of (usage, limit, now, cost): the kernel and the unit tests run
 * the same code. `now_ms` is UTC for a fixed window and monotonic otherwise, and may step back a
 * little between CPUs. A limit of 0 keeps no usage and never comes here.
 */
#pragma once

#include "xdplimit/bucket.h"
#include "xdplimit/sliding.h"
#include "xdplimit/window.h"

/*
 * The clock moves in ticks, so a steady sender seems to send a tick's worth at once. A bucket
 * therefore holds at least that and one token more.
 */
XL_INLINE struct xl_limit xl_limit_of(enum xl_algorithm algorithm, __u64 amount, __u32 period_ms,
                                      __u64 burst, __u32 tick_ms)
{
    struct xl_limit limit = {
        .amount = amount,
        .capacity = amount,
        .period_ms = period_ms,
        .algorithm = algorithm,
    };

    if (algorithm == XL_SLIDING)
        limit.slice_ms = amount <= XL_SLICES ? 1 : (period_ms + XL_SLICES - 1) / XL_SLICES;
    if (algorithm == XL_BUCKET) {
        limit.refill = amount / period_ms;
        limit.refill_part = (__u32)(amount % period_ms);

        const __u64 parts = (__u64)tick_ms * limit.refill_part;
        const __u64 least = 1 + tick_ms * limit.refill + parts / period_ms;

        limit.capacity = xl_max(burst, least);
        limit.capacity_part = burst > least ? 0 : (__u32)(parts % period_ms);
    }
    return limit;
}

/*
 * A leaky queue is a bucket whose missing tokens are the requests yet to leave: one in service and
 * `queue` behind it.
 */
XL_INLINE struct xl_limit xl_leaky_limit_of(__u64 amount, __u32 period_ms, __u64 queue)
{
    return xl_limit_of(XL_BUCKET, amount, period_ms, queue + 1, 0);
}

/* A credit raises the amount, but a bucket keeps its rate and only holds more. */
XL_INLINE void xl_limit_add_credit(struct xl_limit *limit, __u64 credit)
{
    limit->capacity += credit;
    if (limit->algorithm != XL_BUCKET)
        limit->amount += credit;
}

/* Brings the usage up to `now_ms`. The functions below need that done. */
XL_INLINE void xl_advance(struct xl_usage *usage, const struct xl_limit *limit, __u64 now_ms)
{
    if (limit->algorithm == XL_SLIDING)
        xl_sliding_advance(usage, limit, now_ms);
    else if (limit->algorithm == XL_BUCKET)
        xl_bucket_advance(usage, limit, now_ms);
    else
        xl_window_advance(usage, limit, now_ms);
}

XL_INLINE __u64 xl_room(const struct xl_usage *usage, const struct xl_limit *limit)
{
    if (limit->algorithm == XL_BUCKET)
        return xl_bucket_room(usage, limit);
    return xl_excess(limit->amount, usage->spent);
}

XL_INLINE void xl_add(struct xl_usage *usage, const struct xl_limit *limit, __u64 now_ms,
                      __u64 cost)
{
    if (limit->algorithm == XL_SLIDING)
        xl_sliding_add(usage, limit, now_ms, cost);
    else if (limit->algorithm == XL_BUCKET)
        xl_bucket_add(usage, limit, cost);
    else
        xl_window_add(usage, limit, cost);
}

/* 0 if there is room. Otherwise there is none for this long; with no debt, for exactly this long.
 */
XL_INLINE __u64 xl_wait(const struct xl_usage *usage, const struct xl_limit *limit, __u64 now_ms)
{
    if (xl_room(usage, limit))
        return 0;
    if (limit->algorithm == XL_SLIDING)
        return xl_sliding_room_at(usage, limit) - now_ms;
    if (limit->algorithm == XL_BUCKET)
        return xl_bucket_room_at(usage, limit) - now_ms;
    return usage->at_ms - now_ms;
}

struct xl_decision {
    __u64 wait_ms; /* as xl_wait(), after the decision */
    bool admitted;
};

/*
 * Admits any cost whole while there is more room than `reserve`. What is `imposed` was admitted
 * already, as by another server, and is added even if there is none.
 */
XL_INLINE struct xl_decision xl_spend(struct xl_usage *usage, const struct xl_limit *limit,
                                      __u64 now_ms, __u64 cost, __u64 reserve, bool imposed)
{
    /* With room to spare in the open slice, it does not matter which slices have expired. */
    if (limit->algorithm == XL_SLIDING && usage->open_amount && !usage->debt &&
        usage->spent + cost + reserve < limit->amount && xl_sliding_is_open(usage, limit, now_ms)) {
        xl_sliding_record(usage, limit, now_ms, cost);
        return (struct xl_decision){.admitted = true};
    }
    XL_REREAD();
    xl_advance(usage, limit, now_ms);
    XL_REREAD();

    const bool has_room = xl_room(usage, limit) > reserve;

    if (has_room || (imposed && limit->algorithm != XL_SLIDING))
        xl_add(usage, limit, now_ms, cost);
    else if (imposed)
        usage->debt = xl_debt_of(usage->debt + cost);
    XL_REREAD();
    return (struct xl_decision){xl_wait(usage, limit, now_ms), has_room || imposed};
}

/* Takes back a recent charge. */
XL_INLINE void xl_refund(struct xl_usage *usage, const struct xl_limit *limit, __u64 cost)
{
    const __u64 from_debt = xl_min(cost, usage->debt);

    usage->debt -= (__u32)from_debt;
    if (limit->algorithm != XL_BUCKET)
        cost -= from_debt;
    if (limit->algorithm == XL_SLIDING) {
        xl_sliding_refund(usage, cost);
        return;
    }
    if (limit->algorithm == XL_BUCKET && cost > usage->spent)
        usage->spent_part = 0;
    usage->spent = xl_excess(usage->spent, cost);
    /* A packet that was refused after all starts no window. */
    if (limit->algorithm == XL_ANCHORED && !usage->spent)
        usage->at_ms = 0;
}

/* Of a usage, just after a charge. */
struct xl_receipt {
    __u64 at_ms;
    __u64 spent;
};

/*
 * Takes back part of an earlier charge that made no debt, as far as that surely still counts.
 * Any more would come out of what was spent since. Returns how much.
 */
XL_INLINE __u64 xl_give_back(struct xl_usage *usage, const struct xl_limit *limit, __u64 amount,
                             const struct xl_receipt *receipt)
{
    const __u64 elapsed_ms = usage->at_ms - receipt->at_ms;

    if (elapsed_ms >= limit->period_ms)
        return 0;
    if (limit->algorithm == XL_SLIDING)
        return xl_sliding_give_back(usage, amount, receipt->at_ms);
    if (limit->algorithm == XL_BUCKET)
        amount = xl_min(amount, xl_excess(receipt->spent, elapsed_ms * (limit->refill + 1)));
    else if (elapsed_ms)
        return 0;
    amount = xl_min(amount, usage->spent);
    usage->spent -= amount;
    usage->debt = limit->algorithm == XL_BUCKET ? xl_excess(usage->debt, amount) : usage->debt;
    return amount;
}

/*
 * A sliding window in constant memory: a log of slices, each with its amount and the time of its
 * last admission. A slice counts in full until a period after that time, so the log never admits
 * too much, and returns room less than one slice late. Slices start at least slice_ms apart, so at
 * most 17 are alive: the open one and XL_SLICES closed ones. A key that falls silent while in debt
 * may get its room back up to a period late.
 */
#pragma once

#include "xdplimit/usage.h"

#define XL_MANTISSA_BITS 30
#define XL_EXPONENT_STEP 11

/* Exact below 2^30; above, rounded up by less than one part in 2^19. */
XL_INLINE __u32 xl_pack_amount(__u64 amount)
{
    const __u32 exponent = (amount >= 1ULL << XL_MANTISSA_BITS) +
                           (amount >= (1ULL << 41) - (1ULL << 11)) +
                           (amount >= (1ULL << 52) - (1ULL << 22));
    const __u32 shift = exponent * XL_EXPONENT_STEP;

    return exponent << XL_MANTISSA_BITS | (__u32)((amount + (1ULL << shift) - 1) >> shift);
}

XL_INLINE __u64 xl_unpack_amount(__u32 packed)
{
    const __u64 mantissa = packed & ((1U << XL_MANTISSA_BITS) - 1);

    return mantissa << (packed >> XL_MANTISSA_BITS) * XL_EXPONENT_STEP;
}

/* No slice is more than 17/16 of a period older than at_ms, so 32 bits tell its time. */
XL_INLINE __u64 xl_slice_expiry(const struct xl_usage *usage, const struct xl_limit *limit,
                                const struct xl_slice *slice)
{
    const __u64 at_ms = usage->at_ms;

    return at_ms - (__u32)((__u32)at_ms - slice->last_ms) + limit->period_ms;
}

XL_INLINE bool xl_sliding_is_open(const struct xl_usage *usage, const struct xl_limit *limit,
                                  __u64 now_ms)
{
    return usage->open_span_ms + xl_excess(now_ms, usage->at_ms) < limit->slice_ms;
}

/*
 * The ring is full only while it holds the short slices of an amount of 16 or less, since raised.
 * The oldest then joins the one that takes its place, and so those few admissions count longer.
 */
XL_INLINE void xl_sliding_close(struct xl_usage *usage)
{
    struct xl_slice *slice =
        &usage->slices[(__u32)(usage->first_slice + usage->slice_count) % XL_SLICES];
    const __u64 full = usage->slice_count / XL_SLICES;
    const __u64 amount = usage->open_amount + full * xl_unpack_amount(slice->packed_amount);

    *slice = (struct xl_slice){(__u32)usage->at_ms, xl_pack_amount(amount)};
    usage->first_slice = (usage->first_slice + full) % XL_SLICES;
    usage->slice_count += 1 - full;
    usage->spent += xl_unpack_amount(slice->packed_amount) - amount;
    usage->open_amount = 0;
    usage->open_span_ms = 0;
}

/* Expired slices must be gone, unless the open slice takes the amount. */
XL_INLINE void xl_sliding_record(struct xl_usage *usage, const struct xl_limit *limit, __u64 now_ms,
                                 __u64 amount)
{
    const __u64 at_ms = usage->at_ms;

    now_ms = xl_max(now_ms, at_ms);
    if (!usage->open_amount) {
        usage->open_span_ms = 0;
    } else if (xl_sliding_is_open(usage, limit, now_ms)) {
        usage->open_span_ms += (__u32)(now_ms - at_ms);
    } else {
        xl_sliding_close(usage);
    }
    XL_REREAD();
    usage->open_amount += amount;
    usage->spent += amount;
    usage->at_ms = now_ms;
}

/* Returns when the last of the slices that it took out expired, or 0. */
XL_INLINE __u64 xl_sliding_expire(struct xl_usage *usage, const struct xl_limit *limit,
                                  __u64 now_ms)
{
    const __u64 all_gone_ms = (__u64)usage->at_ms + limit->period_ms;
    __u64 freed_ms = 0;

    if (all_gone_ms <= now_ms) {
        usage->spent = 0;
        usage->open_amount = 0;
        usage->slice_count = 0;
        return all_gone_ms;
    }
    XL_LOOP
    for (__u32 step = 0; step < XL_SLICES && usage->slice_count; step++) {
        const struct xl_slice *oldest = &usage->slices[usage->first_slice % XL_SLICES];
        const __u64 expiry_ms = xl_slice_expiry(usage, limit, oldest);

        if (expiry_ms > now_ms)
            break;
        freed_ms = expiry_ms;
        usage->spent -= xl_unpack_amount(oldest->packed_amount);
        usage->first_slice = (usage->first_slice + 1) % XL_SLICES;
        usage->slice_count--;
    }
    return freed_ms;
}

/* Debt takes the room that has come back, as an admission at the time when it did. */
XL_INLINE void xl_sliding_advance(struct xl_usage *usage, const struct xl_limit *limit,
                                  __u64 now_ms)
{
    const __u64 freed_ms = xl_sliding_expire(usage, limit, now_ms);

    XL_REREAD();
    if (!usage->debt)
        return;

    const __u64 idle_periods = freed_ms ? (now_ms - freed_ms) / limit->period_ms : 0;

    xl_pay_debt(usage, limit, idle_periods);

    const __u64 due = xl_min(usage->debt, xl_excess(limit->amount, usage->spent));

    usage->debt -= (__u32)due;
    if (due)
        xl_sliding_record(usage, limit, freed_ms + idle_periods * limit->period_ms, due);
}

XL_INLINE void xl_sliding_add(struct xl_usage *usage, const struct xl_limit *limit, __u64 now_ms,
                              __u64 cost)
{
    const __u64 fitting = xl_min(cost, xl_excess(limit->amount, usage->spent));

    usage->debt = xl_debt_of(usage->debt + cost - fitting);
    xl_sliding_record(usage, limit, now_ms, fitting);
}

/* From the newest slice back. One that was rounded up is only ever taken whole. */
XL_INLINE void xl_sliding_refund(struct xl_usage *usage, __u64 cost)
{
    const __u64 from_open = xl_min(cost, usage->open_amount);

    usage->open_amount -= from_open;
    usage->spent -= from_open;
    cost -= from_open;
    XL_LOOP
    for (__u32 step = 0; step < XL_SLICES && cost && usage->slice_count; step++) {
        struct xl_slice *newest =
            &usage->slices[(__u32)(usage->first_slice + usage->slice_count - 1) % XL_SLICES];
        const __u64 amount = xl_unpack_amount(newest->packed_amount);

        if (amount > cost) {
            if (amount == newest->packed_amount) {
                newest->packed_amount -= (__u32)cost;
                usage->spent -= cost;
            }
            return;
        }
        cost -= amount;
        usage->spent -= amount;
        usage->slice_count--;
        XL_REREAD();
    }
}

/* From the slice of an admission at `at_ms`, which must not have expired. Returns how much. */
XL_INLINE __u64 xl_sliding_give_back(struct xl_usage *usage, __u64 amount, __u64 at_ms)
{
    if (at_ms + usage->open_span_ms >= usage->at_ms) {
        amount = xl_min(amount, usage->open_amount);
        usage->open_amount -= amount;
        usage->spent -= amount;
        return amount;
    }
    XL_LOOP
    for (__u32 age = 0; age < XL_SLICES && age < usage->slice_count; age++) {
        struct xl_slice *slice = &usage->slices[(usage->first_slice + age) % XL_SLICES];

        if ((__s32)(slice->last_ms - (__u32)at_ms) < 0)
            continue;
        if (slice->packed_amount >> XL_MANTISSA_BITS || slice->packed_amount <= amount)
            break;
        slice->packed_amount -= (__u32)amount;
        usage->spent -= amount;
        return amount;
    }
    return 0;
}

/* When enough slices will have expired. Debt may take that room again. */
XL_INLINE __u64 xl_sliding_room_at(const struct xl_usage *usage, const struct xl_limit *limit)
{
    __u64 spent = usage->spent;

    XL_LOOP
    for (__u32 age = 0; age < XL_SLICES && age < usage->slice_count; age++) {
        const struct xl_slice *slice = &usage->slices[(usage->first_slice + age) % XL_SLICES];

        spent -= xl_unpack_amount(slice->packed_amount);
        if (spent < limit->amount)
            return xl_slice_expiry(usage, limit, slice);
    }
    return (__u64)usage->at_ms + limit->period_ms;
}

/* Fixed and anchored windows. They differ only in where the next window ends. */
#pragma once

#include "xdplimit/calendar.h"
#include "xdplimit/usage.h"

/* CPUs disagree by far less. A window further ahead than this means that UTC was set back. */
#define XL_CLOCK_STEP_MS 1000

/* These two are of the window that would open now. */
XL_INLINE __u64 xl_window_start(const struct xl_limit *limit, __u64 now_ms)
{
    if (limit->algorithm != XL_FIXED)
        return now_ms;
    return limit->period_ms == XL_MONTH_MS ? xl_month_start(now_ms)
                                           : now_ms - now_ms % limit->period_ms;
}

XL_INLINE __u64 xl_window_end(const struct xl_limit *limit, __u64 now_ms)
{
    if (limit->algorithm != XL_FIXED)
        return now_ms + limit->period_ms;
    return limit->period_ms == XL_MONTH_MS ? xl_month_end(now_ms)
                                           : now_ms - now_ms % limit->period_ms + limit->period_ms;
}

/* How many whole windows lie between two ends. No month starts a week from where the mean would. */
XL_INLINE __u64 xl_windows_between(const struct xl_limit *limit, __u64 span_ms)
{
    return (limit->period_ms == XL_MONTH_MS ? (span_ms + XL_MEAN_MONTH_MS / 2) / XL_MEAN_MONTH_MS
                                            : span_ms / limit->period_ms) -
           1;
}

XL_INLINE void xl_window_advance(struct xl_usage *usage, const struct xl_limit *limit, __u64 now_ms)
{
    const __u64 end_ms = usage->at_ms;

    if (now_ms >= end_ms) {
        usage->at_ms = xl_window_end(limit, now_ms);
        XL_REREAD();
        if (usage->debt)
            xl_pay_debt(usage, limit, xl_windows_between(limit, usage->at_ms - end_ms));
        usage->spent = xl_min(usage->debt, limit->amount);
        usage->debt -= (__u32)usage->spent;
    } else if (limit->algorithm == XL_FIXED &&
               end_ms - now_ms > (__u64)limit->period_ms + XL_CLOCK_STEP_MS) {
        usage->at_ms = xl_window_end(limit, now_ms);
    } else if (usage->debt) {
        /* The amount may have been raised. */
        const __u64 due = xl_min(usage->debt, xl_excess(limit->amount, usage->spent));

        usage->spent += due;
        usage->debt -= (__u32)due;
    }
}

XL_INLINE void xl_window_add(struct xl_usage *usage, const struct xl_limit *limit, __u64 cost)
{
    const __u64 fitting = xl_min(cost, xl_excess(limit->amount, usage->spent));

    usage->spent += fitting;
    usage->debt = xl_debt_of(usage->debt + cost - fitting);
}

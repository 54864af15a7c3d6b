/* The months of the Gregorian calendar in UTC, with no branch and no table. */
#pragma once

#include "xdplimit/base.h"

#define XL_DAY_MS            86400000ULL
#define XL_MEAN_MONTH_MS     2629746000ULL
#define XL_LONGEST_MONTH     31
#define XL_DAYS_TO_1970      719468 /* from 1 March of the year 0, so that leap days end a year */
#define XL_DAYS_IN_400_YEARS 146097
#define XL_DAYS_IN_4_YEARS   1461
#define XL_DAYS_IN_5_MONTHS  153

/* Days count from 1970. The method is that of Neri and Schneider, "Euclidean affine functions". */
XL_INLINE __u64 xl_first_of_month(__u64 day)
{
    const __u64 in_century = (4 * (day + XL_DAYS_TO_1970) + 3) % XL_DAYS_IN_400_YEARS | 3;
    const __u64 in_year = in_century % XL_DAYS_IN_4_YEARS / 4;

    return day - (5 * in_year + 2) % XL_DAYS_IN_5_MONTHS / 5;
}

XL_INLINE __u64 xl_month_start(__u64 utc_ms)
{
    return xl_first_of_month(utc_ms / XL_DAY_MS) * XL_DAY_MS;
}

XL_INLINE __u64 xl_month_end(__u64 utc_ms)
{
    return xl_first_of_month(xl_first_of_month(utc_ms / XL_DAY_MS) + XL_LONGEST_MONTH) * XL_DAY_MS;
}

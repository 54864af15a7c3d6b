/* Which guards and totals are dropping. The programs note it, and readers log that it has ceased.
 */
#pragma once

#include "xdplimit/policy.h"

/* A guard stands at its reason, and a total at XL_REASONS and its rule's slot. */
#define XL_DROPPERS (XL_REASONS + XL_RULE_SLOTS)

#define XL_DROPPER_STEP_MS  250  /* how often its last drop is noted */
#define XL_DROPPER_PAUSE_MS 5000 /* with no drop for this long, it has ceased */

struct xl_dropper {
    __u64 last_ms; /* 0 once its end is logged. Whoever exchanges it does the logging */
    __u64 first_ms;
};

XL_INLINE bool xl_is_guard_reason(enum xl_reason reason)
{
    return reason >= XL_REASON_CONTROL && reason != XL_REASON_MALFORMED;
}

/* What becomes of a packet or a request. */
#pragma once

#include "xdplimit/base.h"

enum xl_reason {
    XL_PASSED,
    XL_REASON_LIMIT,
    XL_REASON_DENY,
    XL_REASON_BAN,
    XL_REASON_CONTROL,
    XL_REASON_FRAGMENTS,
    XL_REASON_NEWCOMERS,
    XL_REASON_MALFORMED,
    XL_REASON_SYN, /* to be challenged, or the answer to a challenge */
    XL_REASON_STRAYS,
    XL_REASONS,
};

struct xl_verdict {
    __u64 rules;   /* that apply to it */
    __u32 reason;  /* enum xl_reason; under `observe`, what it would have been */
    __u32 refuser; /* one more than the number of the rule or guard that refused or banned, or 0 */
};

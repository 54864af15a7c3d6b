/* What user space adds to the tables through xdplimit_import. It goes in and out as the packet. */
#pragma once

#include "xdplimit/ledger.h"

enum xl_import_kind {
    XL_IMPORT_SPENDING, /* `amount` was spent elsewhere. With 0, the source only becomes known */
    XL_IMPORT_USAGE,    /* likewise, but a key that is still at `known_spent` takes `usage` whole */
    XL_IMPORT_BAN,      /* unless the rule has one in force on the subject */
    XL_IMPORT_COUNT,    /* adds `amount` to word number `rule` of struct xl_stats */
    XL_IMPORT_REFUND,   /* `amount` was given back elsewhere. Only for requests */
};

struct xl_import {
    __u64 generation;          /* of the policy that `rule` is a number in */
    struct xl_address address; /* of the subject, as the rule counts it */
    __u64 amount;              /* one import spends at most 2^32 - 1 of it */
    __u64 known_spent;
    __u64 own_amount; /* of requests: the subject's own N, or 0 */
    __u64 ban_end_ms;
    __u64 ban_start_utc_ms;
    __u8 kind;     /* enum xl_import_kind */
    __u8 key_kind; /* enum xl_key_kind */
    __u8 prefix_length;
    __u8 rule;
    __u8 of_strikes;
    __u8 unused;
    __u8 is_stale; /* out: the policy has changed, and nothing was done */
    __u8 is_taken; /* out: the usage was taken whole, or the ban is new */
    struct xl_usage usage;
};

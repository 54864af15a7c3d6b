/* What user space asks of the program xdplimit_ask. It goes in and comes back as the packet. */
#pragma once

#include "xdplimit/ledger.h"
#include "xdplimit/verdict.h"

enum xl_question {
    XL_ASK_REQUEST,  /* judge a request */
    XL_ASK_LOOK,     /* the same, but charge and count nothing */
    XL_ASK_CONFIRM,  /* count a provisional admission under `rules` as final */
    XL_ASK_OVERRULE, /* take one back, because `rule` has no room in the cluster */
    XL_ASK_SPEND,    /* `amount` of `rule` has been spent elsewhere */
    XL_ASK_BAN,      /* `rule` on another server has made a ban that lasts `amount` ms more */
    XL_ASK_RESTORE,  /* as XL_ASK_SPEND, but a key still at `known_spent` takes `restored` whole */
    XL_ASK_RESTORE_BAN, /* as XL_ASK_BAN, but it began at restored.at_ms in UTC, and is no news */
    XL_ASK_COUNT,       /* add `amount` to word number `rule` of struct xl_stats */
    XL_ASK_CREDIT,      /* the credit under `rule` is at least `amount`, until restored.at_ms */
};

struct xl_ask {
    __u64 generation; /* of the policy that the rule numbers refer to */
    struct xl_address source;
    struct xl_address api_key;  /* the digest of a key that is in a tier */
    struct xl_address customer; /* and of its customer, if `rules` has one that is per customer */
    __u64 rules;                /* those for the request's route and method */
    __u64 key_rules;            /* those that name a tier which holds the key */
    __u64 provisional;          /* an admission by any of these awaits CONFIRM or OVERRULE */
    __u64 amount;  /* a request's cost, if more than 1. One question spends under 2^32 */
    __u8 question; /* enum xl_question */
    __u8 family;
    __u8 has_key;
    __u8 rule;
    __u8 strikes;  /* SPEND and RESTORE are about the rule's strikes */
    __u8 makes_do; /* no chunk could be had, so a new key may go untracked */
    __u8 unused[2];
};

struct xl_answer {
    struct xl_verdict verdict;
    __u64 now_ms;
    __u8 stale;       /* the policy has changed, and nothing was done */
    __u8 is_restored; /* `restored` was taken whole */
    __u8 unused[2];
    __u32 wanted_chunk; /* not 0: nothing was done, as this chunk of entries must be added first */
};

struct xl_exchange {
    struct xl_ask ask;
    struct xl_answer answer;
    struct xl_usage restored;
    __u64 known_spent;
};

/* What `serve` asks of the program xdplimit_ask. It goes in and comes back as the program's packet.
 */
#pragma once

#include "xdplimit/base.h"

enum xl_question {
    XL_ASK_REQUEST,  /* judge a request */
    XL_ASK_CONFIRM,  /* count a provisional admission under `rules` as final */
    XL_ASK_OVERRULE, /* take one back, because `rule` has no room in the cluster */
    XL_ASK_SPEND,    /* other servers have spent `amount` of `rule` */
    XL_ASK_BAN,      /* `rule` on another server has made a ban that lasts `amount` ms more */
};

struct xl_ask {
    __u64 generation; /* of the policy that the rule numbers refer to */
    struct xl_address source;
    struct xl_address api_key; /* the digest of a key that is in a tier */
    __u64 rules;               /* those for the request's route */
    __u64 key_rules;           /* those that name a tier which holds the key */
    __u64 provisional;         /* an admission by any of these awaits CONFIRM or OVERRULE */
    __u64 amount;
    __u8 question; /* enum xl_question */
    __u8 family;
    __u8 has_key;
    __u8 rule;
    __u32 unused;
};

struct xl_answer {
    __u64 now_ms;
    __u64 rules;   /* that the request matched */
    __u32 refuser; /* one more than the number of the rule that refused or banned, or 0 */
    __u8 reason;   /* enum xl_reason; under `observe`, what it would have been */
    __u8 stale;    /* the policy has changed, and nothing was done */
    __u8 unused[2];
};

struct xl_exchange {
    struct xl_ask ask;
    struct xl_answer answer;
};

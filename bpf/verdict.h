/* What packets and requests share: a hearing, its verdict, and how rules count that. */
#pragma once

#include "match.h"
#include "rules.h"

enum flow {
    FLOW_NONE,
    FLOW_INBOUND, /* an open connection that the peer began */
    FLOW_REPLY,
};

struct hearing {
    void *context;
    enum hook hook;
    const struct xl_control *control;
    const struct xl_policy *policy;
    const struct packet *packet;
    struct xl_stats *stats;
    struct xl_cpu *cpu; /* NULL for a request */
};

/* Small, since it lies on the stack beneath every call. */
struct verdict {
    __u64 rules;   /* that the packet was judged by */
    __u64 refusal; /* these two are for the memo of the last rule that judged */
    __u32 slot;
    __u16 stamp;  /* as it was before the ledger was read */
    __u8 reason;  /* enum xl_reason */
    __u8 refuser; /* one more than the number of the rule or guard that refused, or 0 */
    __u8 flow;    /* enum flow */
    __u8 first;   /* as in the trial under way */
    bool untracked;
    bool counted; /* by bpf/quick.h, which leaves a refusal nothing to do but drop */
};

/* As find_banning_rule(), for any rules. */
XL_INLINE __u32 banning_rule(const struct xl_control *control, const struct xl_policy *policy,
                             const struct packet *packet, __u64 rules)
{
    rules &= policy->banning;
    return unlikely(rules && control->bans_end_ms > packet->now_ms)
               ? find_banning_rule(policy, packet, rules)
               : 0;
}

/* Sets the verdict's refuser if the ban is one by any of `rules`. */
XL_INLINE bool is_banned_by_rules(const struct hearing *hearing, __u64 rules,
                                  struct verdict *verdict)
{
    verdict->refuser = banning_rule(hearing->control, hearing->policy, hearing->packet, rules);
    return verdict->refuser;
}

XL_INLINE void count_refusal(const struct hearing *hearing, const struct verdict *verdict)
{
    const enum tally tally = hearing->policy->observe ? TALLY_OBSERVED : TALLY_DROPPED;

    if (verdict->refuser)
        count_rule(hearing->packet, rule_at(hearing->policy, verdict->refuser - 1), tally,
                   verdict->refusal, verdict->slot);
    else if (verdict->reason == XL_REASON_DENY)
        count_listed(hearing->packet, XL_ID_DENY, tally);
    else if (verdict->reason == XL_REASON_BAN)
        count_listed(hearing->packet, XL_ID_BAN, tally);
}

/* Returns whether an observing rule would have refused. */
XL_INLINE bool count_admission(const struct hearing *hearing, const struct verdict *verdict)
{
    const struct xl_policy *policy = hearing->policy;
    const __u64 enforcing = verdict->rules & policy->enforcing;
    const __u64 observing = verdict->rules & ~policy->enforcing;

    if (enforcing && !verdict->counted)
        count_rules_passed(policy, hearing->packet, enforcing, verdict->slot);
    return unlikely(observing) && observe_rules(policy, hearing->packet, observing);
}

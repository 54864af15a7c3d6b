/* The one way to a verdict, for packets and requests, and what follows from it. */
#pragma once

#include "control_traffic.h"
#include "count.h"
#include "fragments.h"
#include "strikes.h"

/* All that the verdict takes from the policy follows this one read of the generation. */
XL_INLINE const struct xl_policy *begin(struct packet *packet, const struct xl_control *control,
                                        __u64 generation)
{
    packet->verdict = (struct xl_verdict){};
    packet->now_ms = clock_now(control);
    packet->refused_until_ms = 0;
    packet->stamp = generation + READ_ONCE(control->unblocks);
    packet->is_untracked = packet->is_observed = false;
    return element(&xdplimit_policy, generation % XL_BANKS);
}

XL_INLINE bool apply_enforcing_rules(struct packet *packet, const struct xl_policy *policy)
{
    const __u64 rules = packet->verdict.rules & policy->enforcing;

    return !rules || apply_rules(packet, policy, 0, rules);
}

/* Each stage either hands the packet on, or ends its way with the verdict set. */
XL_INLINE void judge(struct hook_context *context, struct packet *packet,
                     const struct xl_policy *policy, const struct xl_control *control)
{
    (void)(follow_first_fragment(packet) &&                           /* fragments.h */
           mark_reply(context, packet) &&                             /* flows.h */
           classify(packet, policy) &&                                /* classify.h */
           guard_control_traffic(context, packet, policy, control) && /* control_traffic.h */
           check_bans(packet, policy, control) &&                     /* bans.h */
           guard_fragments(packet, policy) &&                         /* fragments.h */
           guard_newcomers(packet, policy) &&                         /* newcomers.h */
           repeat_refusal(packet, policy) &&                          /* cache.h */
           apply_enforcing_rules(packet, policy));                    /* rules.h */
}

/* An observing rule judges alone what the enforcing rules have admitted. */
SUBPROGRAM int observe_rule(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    if (!packet || !policy)
        return 0;
    make_rule_key(packet, policy, number);

    const bool is_admitted = apply_rules(packet, policy, 0, 1ULL << number % XL_MAX_RULES);

    packet->is_observed |= !is_admitted;
    count_rule_apart(packet, policy, number, is_admitted ? XL_TALLY_PASSED : XL_TALLY_OBSERVED);
    packet->verdict.reason = XL_PASSED;
    packet->verdict.refuser = 0;
    return 0;
}

XL_INLINE void settle_admission(struct packet *packet, const struct xl_policy *policy)
{
    FOR_EACH_BIT(number, packet->verdict.rules & policy->enforcing)
        count_rule_apart(packet, policy, number, XL_TALLY_PASSED);
    FOR_EACH_BIT(number, packet->verdict.rules & ~policy->enforcing)
        observe_rule(packet, policy, number);
}

/* Returns the rule whose limit has refused the packet, if that is more than observed. */
XL_INLINE const struct xl_rule *settle_refusal(struct packet *packet,
                                               const struct xl_policy *policy)
{
    count_refusal(packet, policy);
    if (packet->verdict.reason != XL_REASON_LIMIT || policy->observe ||
        (packet->ip.traits & LATER_FRAGMENT && !(packet->ip.traits & IS_ORPHAN)))
        return NULL;

    const struct xl_rule *rule = rule_at(policy, packet->verdict.refuser - 1);

    if (unlikely(rule->ban_ms))
        punish(packet, policy, packet->verdict.refuser - 1);
    return rule;
}

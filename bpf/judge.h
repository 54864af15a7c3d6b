/* The one way to a verdict, for packets and requests, and what follows from it. */
#pragma once

#include "connections.h"
#include "control_traffic.h"
#include "count.h"
#include "floods.h"
#include "fragments.h"
#include "prefetch.h"
#include "strays.h"
#include "strikes.h"

/* All that the verdict takes from the policy follows this one read of the generation. */
XL_INLINE const struct xl_policy *begin(struct packet *packet, const struct xl_control *control,
                                        __u64 generation)
{
    packet->verdict = (struct xl_verdict){};
    packet->now_ms = clock_now(control);
    packet->refused_until_ms = packet->reserving = 0;
    packet->found = 0;
    /* With no proof in force, there is none to look for. */
    packet->checked = control->proofs_end_ms > packet->now_ms ? 0 : IS_PROVEN | IS_SENIOR;
    packet->stamp = generation + READ_ONCE(control->unblocks);
    packet->is_untracked = packet->is_observed = false;
    return element(&xdplimit_policy, generation % XL_BANKS);
}

/* Each stage either hands the packet on, or ends its way with the verdict set. */
XL_INLINE void judge(struct hook_context *context, struct packet *packet,
                     const struct xl_policy *policy, const struct xl_control *control)
{
    (void)(follow_datagram(packet) &&                                 /* fragments.h */
           take_answer(packet, control) &&                            /* challenges.h */
           mark_reply(context, packet) &&                             /* flows.h */
           classify(context, packet, policy) &&                       /* classify.h */
           guard_control_traffic(context, packet, policy, control) && /* control_traffic.h */
           follow_connection(context, packet, policy) &&              /* connections.h */
           check_bans(packet, policy, control) &&                     /* bans.h */
           guard_fragments(packet, policy) &&                         /* fragments.h */
           guard_strays(packet, policy) &&                            /* strays.h */
           guard_syn(packet, policy) &&                               /* syn.h */
           guard_newcomers(packet, policy) &&                         /* newcomers.h */
           prefetch_for_rules(packet, policy) &&                      /* prefetch.h */
           repeat_refusal(packet, policy) &&                          /* cache.h */
           apply_enforcing_rules(packet, policy));                    /* rules.h */
}

/* An observing rule judges alone what the enforcing rules have admitted. */
SUBPROGRAM int observe_rule(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    if (!packet || !policy)
        return 0;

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
    if (unlikely(packet->verdict.rules & policy->pooled))
        note_sender(packet);
    if (unlikely(packet->found & HAS_ANSWERED))
        use_ticket(packet);
    FOR_EACH_BIT(number, packet->verdict.rules & ~policy->enforcing)
        observe_rule(packet, policy, number);
}

/* A SYN that may be forged is challenged, if an answer would get it in or earn it a ban. */
XL_INLINE bool needs_answer(struct packet *packet, const struct xl_rule *rule)
{
    if (rule->limit.amount && !packet->refused_until_ms)
        return !(packet->found & HAS_ANSWERED);
    return rule->ban_ms && !is_shown_real(packet, rule);
}

/* Returns the rule whose limit has refused the packet, if that is more than observed. */
XL_INLINE const struct xl_rule *settle_refusal(struct packet *packet,
                                               const struct xl_policy *policy)
{
    const __u32 number = packet->verdict.refuser - 1;

    if (!FOR_REQUESTS && unlikely(policy->verified >> number % XL_MAX_RULES & 1) &&
        packet->verdict.reason == XL_REASON_LIMIT && (packet->ip.traits & OPENS_CONNECTION) &&
        needs_answer(packet, rule_at(policy, number)))
        packet->verdict.reason = XL_REASON_SYN;
    count_refusal(packet, policy);
    if (unlikely(policy->observe))
        return NULL;
    note_flood(packet, policy);
    if (packet->verdict.reason != XL_REASON_LIMIT ||
        (packet->ip.traits & LATER_FRAGMENT && !(packet->ip.traits & IS_ORPHAN)))
        return NULL;

    const struct xl_rule *rule = rule_at(policy, number);

    if (unlikely(rule->ban_ms))
        punish(packet, policy, number);
    return rule;
}

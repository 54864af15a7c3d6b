/* From a rule's refusals to its ban. */
#pragma once

#include "stages/guards.h"
#include "tables/bans.h"
#include "tables/events.h"

/* Counts a refusal toward the rule's ban. Returns whether it was the last that the rule allows. */
SUBPROGRAM bool strike(struct packet *packet, const struct xl_policy *policy,
                       const struct xl_rule *rule)
{
    NOT_NULL(packet && policy && rule);

    struct key *key = make_other_key(packet, rule, XL_KEY_STRIKES);

    /* Under a limit of 0, the guard has yet to ask whether the source is real. */
    if (!locate(key) && !rule->limit.amount && !admit_newcomer(packet, policy, 1))
        return false;
    if (rule->strikes.amount <= packet->segments)
        return true;
    packet->charge = (struct charge){.cost = packet->segments};
    if (charge(packet, rule, key) && !key->blocked)
        return false;
    refund(rule, key, 0, packet->now_ms);
    return true;
}

SUBPROGRAM int ban_source(struct packet *packet, const struct xl_policy *policy,
                          const struct xl_rule *rule)
{
    NOT_NULL(packet && policy && rule);

    struct key *key = make_ban_key(packet, rule);
    /* The bans of a temporary rule end with it. */
    const __u64 end_ms = xl_min(xl_max(packet->now_ms + rule->ban_ms, rule->ban_ms), rule->end_ms);

    if (!impose_ban(packet, rule, key, end_ms, clock_utc(packet)))
        return 0;
    if (rule->sharing != XL_LOCAL)
        add_unsent(key->slot, 1);
    if (pay_for_event(packet, policy, XL_RULE_BAN_EVENTS))
        log_event(packet, rule, key, XL_EVENT_BAN,
                  end_ms == XL_FOREVER ? XL_FOREVER : end_ms - packet->now_ms);
    return 0;
}

/* The rule whose limit has refused the packet, or NULL. A datagram is refused only once. */
XL_INLINE const struct xl_rule *exceeded_rule(const struct packet *packet,
                                              const struct xl_policy *policy)
{
    return packet->verdict.reason == XL_REASON_LIMIT &&
                   (packet->ip.traits & (LATER_FRAGMENT | IS_ORPHAN)) != LATER_FRAGMENT
               ? rule_at(policy, packet->verdict.refuser - 1)
               : NULL;
}

XL_INLINE void punish(struct packet *packet, const struct xl_policy *policy)
{
    const struct xl_rule *rule = packet->found & LACKS_ROOM ? exceeded_rule(packet, policy) : NULL;

    if (rule && unlikely(rule->ban_ms) && strike(packet, policy, rule))
        ban_source(packet, policy, rule);
}

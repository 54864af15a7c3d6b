/*
 * Part of a budget may be reserved: the second half of a `verified` one for SYNs that are known to
 * be real, and of one that many share, what its regulars need.
 */
#pragma once

#include "regulars.h"
#include "verified.h"

SUBPROGRAM int add_demand(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    if (!packet || !policy)
        return 0;

    const struct xl_rule *rule = rule_at(policy, number);
    struct xl_demand *demand =
        find_demand(packet, rule, make_rule_key(packet, policy, number), true);

    if (demand)
        xl_demand_add(demand, &rule->limit, packet->now_ms, cost_of(packet, rule));
    return 0;
}

/* Sets which rules keep a reserve from this packet. */
XL_INLINE void rank_packet(struct packet *packet, const struct xl_policy *policy)
{
    const __u64 rules = packet->ip.traits & FOLLOWS_FIRST ? 0 : packet->verdict.rules;

    if (unlikely(rules & policy->verified) && !has_answered(packet))
        packet->reserving = rules & policy->verified;
    if (!(rules & policy->pooled))
        return;
    if (!is_regular(packet)) {
        packet->reserving |= rules & policy->pooled;
        return;
    }
    packet->found |= IS_REGULAR;
    FOR_EACH_BIT(number, rules & policy->pooled)
        add_demand(packet, policy, number);
}

XL_INLINE __u32 window_left_ms(struct packet *packet, const struct xl_limit *limit,
                               const struct key *key)
{
    const struct xl_entry *entry = entry_at(key->slot);

    if (limit->algorithm == XL_FIXED)
        return xl_window_end(limit, clock_utc(packet)) - packet->utc_ms;
    return (entry && holds(entry, key) ? xl_excess(entry->usage.at_ms, packet->now_ms) : 0)
               ?: limit->period_ms;
}

/* The key's slot must have been looked for. */
SUBPROGRAM int set_reserve(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    if (!packet || !policy)
        return 0;

    const struct xl_rule *rule = rule_at(policy, number);
    struct key *key = key_at(packet, number);
    const struct xl_demand *demand =
        policy->pooled >> number % XL_MAX_RULES & 1 ? find_demand(packet, rule, key, false) : NULL;

    if (demand && demand->short_until_ms > packet->now_ms)
        packet->found |= MEETS_SHORTAGE;
    if (rule->verified)
        key->reserve = FOR_REQUESTS ? 0 : verified_reserve(packet, rule, key);
    else
        key->reserve = demand ? xl_reserve_for(demand, &rule->limit, packet->now_ms,
                                               window_left_ms(packet, &rule->limit, key))
                              : 0;
    return 0;
}

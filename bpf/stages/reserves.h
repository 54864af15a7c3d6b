/*
 * Part of a budget may be reserved. Of one that many share, it is what its regulars need.
 *
 * A `verified` rule lets SYNs that may be forged spend only half. A SYN is shown to be real
 * beforehand by the answer to a challenge, or afterwards by its handshake. So beside the budget
 * stands a second entry, of the same limit, to which only completed handshakes are charged.
 */
#pragma once

#include "tables/leases.h"
#include "tables/regulars.h"

/* Past so many packets of a key in a tick, a CPU adds to its demand for so many at once. */
#define DEMAND_BATCH 16

SUBPROGRAM int add_demand(struct packet *packet, const struct xl_rule *rule, const struct key *key,
                          __u32 packets)
{
    NOT_NULL(packet && rule && key);

    struct xl_demand *demand = claim_demand(packet, rule, key);

    if (demand)
        xl_demand_add(demand, &rule->limit, packet->now_ms, cost_of(packet, rule) * packets);
    return 0;
}

/* For a regular's packet, whether it finds room or not. A datagram asks only once. */
XL_INLINE void note_demand(struct packet *packet, const struct xl_rule *rule, __u64 number)
{
    if (unlikely(packet->ip.traits & FOLLOWS_FIRST))
        return;

    struct lease *lease = open_lease(packet, rule, number);
    const __u32 packets = lease ? ++lease->regulars : 1;

    if (packets <= DEMAND_BATCH || packets % DEMAND_BATCH == 0)
        add_demand(packet, rule, key_at(packet, number),
                   packets <= DEMAND_BATCH ? 1 : DEMAND_BATCH);
}

XL_INLINE __u32 window_left_ms(struct packet *packet, const struct xl_limit *limit,
                               const struct key *key)
{
    if (limit->algorithm == XL_FIXED)
        return xl_window_end(limit, clock_utc(packet)) - packet->cpu.utc_ms;

    const struct xl_entry *entry = entry_at(key->slot);

    return (entry && holds(entry, key) ? xl_excess(entry->usage.at_ms, packet->now_ms) : 0)
               ?: limit->period_ms;
}

/* The key's slot must have been looked for. */
SUBPROGRAM __u64 reserve_for_regulars(struct packet *packet, const struct xl_rule *rule,
                                      const struct key *key)
{
    const struct xl_demand *demand = rule && key ? find_demand(rule, key) : NULL;

    if (!packet || !rule || !key || !demand)
        return 0;
    return xl_reserve_for(demand, &rule->limit, packet->now_ms,
                          window_left_ms(packet, &rule->limit, key));
}

XL_INLINE struct key *make_handshakes_key(struct packet *packet, const struct xl_rule *rule)
{
    struct key *key = make_other_key(packet, rule, XL_KEY_HANDSHAKES);

    if (unlikely(rule->per_total)) {
        key->address = (struct xl_address){};
        key->owner &= ~XL_KEY_KIND_MASK;
        key->hash = hash_of(0, 0, key->owner);
    }
    return key;
}

/* Most clients never come near their limit, and so need no second entry unless the rule bans. */
SUBPROGRAM int charge_handshake(struct packet *packet, const struct xl_rule *rule)
{
    NOT_NULL(packet && rule);

    const struct xl_entry *budget = locate_budget(rule, make_other_key(packet, rule, 0));

    if (budget && (rule->ban_ms || budget->usage.spent > rule->limit.capacity / 4))
        impose(packet, rule, make_handshakes_key(packet, rule), 1);
    return 0;
}

SUBPROGRAM int charge_handshakes(struct packet *packet, const struct xl_policy *policy)
{
    NOT_NULL(packet && policy);
    FOR_EACH_BIT(number, packet->completed & policy->verified)
        charge_handshake(packet, &policy->rules[number]);
    return 0;
}

/* The stage that counts a completed handshake under the rules that its SYN was charged to. */
XL_INLINE bool count_handshake(struct packet *packet, const struct xl_policy *policy)
{
    if (unlikely(packet->found & COMPLETES_HANDSHAKE))
        charge_handshakes(packet, policy);
    return true;
}

/* Returns how many of the source's handshakes count. A charge that cannot fit updates them. */
XL_INLINE __u64 advance_handshakes(struct packet *packet, const struct xl_rule *rule)
{
    struct key *key = make_handshakes_key(packet, rule);

    if (!locate(key))
        return 0;
    packet->charge = (struct charge){rule->limit.capacity, 1, .terms = TERMS_RESERVING};
    charge_slot(packet, rule, key);

    const struct xl_entry *entry = entry_at(key->slot);

    return entry && holds(entry, key) ? entry->usage.spent : 0;
}

/* The room that a SYN with no answer must leave. One always fits, in case challenges get lost. */
SUBPROGRAM __u64 reserve_for_answers(struct packet *packet, const struct xl_rule *rule,
                                     const struct key *key)
{
    NOT_NULL(packet && rule && key);

    const struct xl_entry *budget = entry_at(key->slot);
    const __u64 capacity = rule->limit.capacity, half = xl_max(capacity / 2, 1);

    if (!budget || budget->usage.spent + 1 < half)
        return capacity - half;
    return xl_excess(capacity - half, advance_handshakes(packet, rule));
}

/* Returns whether the source's completed handshakes alone have left no room. */
SUBPROGRAM bool check_handshakes(struct packet *packet, const struct xl_rule *rule)
{
    return packet && rule &&
           is_blocked(blocked_of(locate_entry(make_handshakes_key(packet, rule)), rule),
                      packet->now_ms, false);
}

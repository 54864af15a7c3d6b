/*
 * A `verified` rule lets SYNs that may be forged spend only half of a budget. A SYN is shown to be
 * real beforehand by the answer to a challenge, or afterwards by its handshake. So beside the
 * budget stands a second entry, of the same limit, to which only completed handshakes are charged.
 */
#pragma once

#include "ledger.h"
#include "proofs.h"

XL_INLINE struct key *make_handshakes_key(struct packet *packet, const struct xl_rule *rule)
{
    struct key *key = &packet->other_key;

    make_key(key, packet, rule, rule->ledger_id, XL_KEY_HANDSHAKES);
    if (unlikely(rule->per_total)) {
        key->address = (struct xl_address){};
        key->owner &= ~XL_KEY_KIND_MASK;
        key->hash = hash_of(0, 0, key->owner);
    }
    key->slot = XL_NO_SLOT;
    return key;
}

/* Most clients never come near their limit, and so need no second entry unless the rule bans. */
SUBPROGRAM int count_handshake_under(struct packet *packet, const struct xl_policy *policy,
                                     __u32 number)
{
    if (!packet || !policy)
        return 0;

    const struct xl_rule *rule = rule_at(policy, number);
    const struct xl_entry *budget = find_budget(rule, make_rule_key(packet, policy, number));

    if (budget && (rule->ban_ms || budget->usage.spent > rule->limit.capacity / 4))
        charge(packet, rule, make_handshakes_key(packet, rule), 1 | IMPOSED);
    return 0;
}

SUBPROGRAM int count_handshake(struct packet *packet, const struct xl_policy *policy)
{
    if (!packet || !policy)
        return 0;
    FOR_EACH_BIT(number, packet->completed & policy->verified)
        count_handshake_under(packet, policy, number);
    packet->refused_until_ms = 0;
    return 0;
}

/* How many handshakes count at this moment. */
XL_INLINE __u64 completed_handshakes(struct packet *packet, const struct xl_rule *rule)
{
    struct key *key = make_handshakes_key(packet, rule);

    if (!locate(key))
        return 0;
    /* A charge that cannot fit brings the entry up to date, and adds nothing. */
    key->reserve = rule->limit.capacity;
    charge_slot(packet, rule, key, 1 | RESERVING);
    packet->refused_until_ms = 0;

    const struct xl_entry *entry = entry_at(key->slot);

    return entry && holds(entry, key) ? entry->usage.spent : 0;
}

/* The room that a SYN with no answer must leave. One always fits, in case challenges get lost. */
XL_INLINE __u64 verified_reserve(struct packet *packet, const struct xl_rule *rule,
                                 const struct key *key)
{
    const struct xl_entry *budget = entry_at(key->slot);
    const __u64 capacity = rule->limit.capacity, half = xl_max(capacity / 2, 1);

    if (!budget || budget->usage.spent + 1 < half)
        return capacity - half;
    return xl_excess(capacity - half, completed_handshakes(packet, rule));
}

/* For a refused SYN: whether it has answered, or its source's handshakes have left no room. */
SUBPROGRAM bool is_shown_real(struct packet *packet, const struct xl_rule *rule)
{
    if (!packet || !rule || has_answered(packet))
        return true;

    const struct xl_entry *entry = find(make_handshakes_key(packet, rule));

    return entry && is_blocked(entry, rule, packet->now_ms, false);
}

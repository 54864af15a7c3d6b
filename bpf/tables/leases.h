/*
 * A CPU that charges one key again and again takes room ahead, so that it seldom writes the entry
 * that all CPUs share. Each lease is as large as what the key has used here in this tick. It is
 * charged before it is spent and ends with the tick, so no limit is exceeded; what is left of it
 * then is given back. No other CPU can spend it meanwhile, so it is at most an eighth of a tick's
 * worth, and a sixteenth of the room that is left.
 */
#pragma once

#include "tables/ledger.h"

XL_INLINE struct lease *lease_place(struct packet *packet, const struct xl_rule *rule, __u64 number)
{
    const __u64 hash = key_at(packet, number)->hash;

    return &packet->leases[bounded(rule->per_total ? number : XL_ALL_RULES + hash % KEYED_LEASES,
                                   LEASES)];
}

/* Any other tick has other ids, so nothing need be cleared when one ends. */
XL_INLINE __u64 lease_id(struct packet *packet, const struct xl_rule *rule, __u64 number)
{
    return (rule->per_total ? 0 : key_at(packet, number)->hash) ^ packet->now_ms;
}

/* The lease of a rule's key, unless its place has room for another key. */
XL_INLINE struct lease *open_lease(struct packet *packet, const struct xl_rule *rule, __u64 number)
{
    struct lease *lease = lease_place(packet, rule, number);
    const __u64 id = lease_id(packet, rule, number);

    if (lease->id == id)
        return lease;
    if (lease->left)
        return NULL;
    lease->id = id;
    lease->used = lease->regulars = 0;
    return lease;
}

/* The lease of a rule's key, if the cost fits it. */
XL_INLINE struct lease *lease_with_room(struct packet *packet, const struct xl_rule *rule,
                                        __u64 number, __u32 cost)
{
    struct lease *lease = lease_place(packet, rule, number);

    return lease->left >= cost && lease->left && lease->id == lease_id(packet, rule, number) ? lease
                                                                                             : NULL;
}

/* Returns whether the cost was paid so. */
XL_INLINE bool pay_from_lease(struct packet *packet, const struct xl_rule *rule, __u64 number,
                              __u32 cost)
{
    struct lease *lease = lease_with_room(packet, rule, number, cost);

    if (!lease)
        return false;
    lease->left -= cost;
    lease->used += cost;
    return true;
}

/* An `unban` may have cleared the entry, and then the lease is no part of what it holds. */
SUBPROGRAM int give_back(struct lease *lease, const struct xl_policy *policy)
{
    NOT_NULL(lease && policy);

    const struct xl_rule *rule = rule_at(policy, lease->rule);
    struct xl_entry *entry = entry_at(lease->key.slot);
    struct group_lock *group = lock_at(lease->key.slot);
    __u64 given = 0;

    if (entry && group && lease->unblocks == control.unblocks &&
        lease->key.owner >> XL_KEY_ID_SHIFT == rule->ledger_id) {
        bpf_spin_lock(&group->lock);
        if (holds(entry, &lease->key)) {
            given = xl_give_back(&entry->usage, &rule->limit, lease->left, &lease->receipt);
            WRITE_ONCE(entry->blocked_until_ms, 0);
        }
        bpf_spin_unlock(&group->lock);
    }
    if (rule->sharing == XL_SHARED)
        add_unsent(lease->key.slot, -(__s32)given);
    lease->left = 0;
    return 0;
}

SUBPROGRAM int end_leases(struct packet *packet, const struct xl_policy *policy)
{
    NOT_NULL(packet);
    XL_LOOP
    for (__u32 place = 0; place < LEASES; place++)
        if (packet->leases[place].left)
            give_back(&packet->leases[place], policy);
    packet->cpu.has_leases = false;
    return 0;
}

/* Makes packet.charge in the ledger, and takes the next lease with it. */
SUBPROGRAM bool pay_from_ledger(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    NOT_NULL(packet && policy);

    const struct xl_rule *rule = rule_at(policy, number);
    const __u32 largest = policy->largest_lease[bounded(number, XL_ALL_RULES)];
    struct lease *lease = largest > packet->charge.cost ? open_lease(packet, rule, number) : NULL;
    struct key *key = key_at(packet, number);

    if (lease && unlikely(lease->left))
        give_back(lease, policy);
    packet->charge.wanted = lease ? xl_min(lease->used, largest) : 0;
    packet->charge.leased = 0;
    if (!charge(packet, rule, key))
        return false;
    if (unlikely(rule->sharing == XL_SHARED))
        add_unsent(key->slot, (__s32)(packet->charge.cost + packet->charge.leased));
    if (!lease)
        return true;
    lease->used += packet->charge.cost;
    if (packet->charge.leased) {
        lease->left = packet->charge.leased;
        lease->rule = number;
        lease->unblocks = control.unblocks;
        lease->receipt = packet->charge.receipt;
        lease->key = *key;
        packet->cpu.has_leases = true;
    }
    return true;
}

/* Whether a built-in total has refused on this CPU in this tick. It will until the next. */
XL_INLINE bool is_spent(const struct packet *packet, enum xl_builtin_rule number)
{
    return packet->cpu.spent_guards >> (number - XL_MAX_RULES) % 32 & 1;
}

XL_INLINE void note_spent(struct packet *packet, enum xl_builtin_rule number)
{
    packet->cpu.spent_guards |= 1U << (number - XL_MAX_RULES) % 32;
}

/* Whether a built-in total has no room, or none past its reserve. */
XL_INLINE bool is_exhausted(const struct packet *packet, const struct xl_policy *policy,
                            enum xl_builtin_rule number, bool is_reserving)
{
    const struct xl_rule *rule = &policy->rules[number];

    return !rule->limit.amount || is_blocked(blocked_of(entry_at(XL_BUILTIN_SLOT(number)), rule),
                                             packet->now_ms, is_reserving);
}

/* Takes from a built-in total, less `reserve`. While it has no room, this only reads. */
XL_INLINE bool take_unreserved_tokens(struct packet *packet, const struct xl_policy *policy,
                                      enum xl_builtin_rule number, __u32 tokens, __u64 reserve)
{
    const struct xl_rule *rule = &policy->rules[number];
    struct key *key = &packet->keys[number];

    if (pay_from_lease(packet, rule, number, tokens))
        return true;
    if (!is_exhausted(packet, policy, number, reserve)) {
        key->owner = rule->ledger_id << XL_KEY_ID_SHIFT;
        key->slot = XL_BUILTIN_SLOT(number);
        packet->charge = (struct charge){reserve, tokens, .terms = TERMS_RESERVING};
        if (pay_from_ledger(packet, policy, number))
            return true;
    }
    note_spent(packet, number);
    return false;
}

/* For a total with no reserve. */
XL_INLINE bool take_tokens(struct packet *packet, const struct xl_policy *policy,
                           enum xl_builtin_rule number, __u32 tokens)
{
    return !is_spent(packet, number) && take_unreserved_tokens(packet, policy, number, tokens, 0);
}

/*
 * The stage that charges a packet to its rules, in two passes. The first only reads, so a packet
 * that any rule is known to refuse is charged to none and takes no lock, and the cache misses of
 * all rules overlap. The second charges each; if it loses a race for the last of a budget, it takes
 * back the charges made before.
 *
 * A set of rules is a mask, and `first` is the number of the rule that its lowest bit stands for.
 */
#pragma once

#include "events.h"
#include "newcomers.h"
#include "reserves.h"
#include "syn.h"

/* More than the largest datagram has at the least MTU of 576. */
#define MOST_FRAGMENTS      128
#define MOST_DATAGRAM_BYTES 65535

/*
 * A later fragment of an admitted datagram goes into debt, up to one datagram's worth. With no such
 * bound, many small first fragments sent at once would each open the way for 64 kB.
 */
XL_INLINE bool may_overdraw(const struct packet *packet, const struct xl_rule *rule,
                            const struct xl_entry *entry)
{
    return unlikely(packet->ip.traits & FOLLOWS_FIRST) &&
           entry->usage.debt < (rule->unit == XL_BYTES ? MOST_DATAGRAM_BYTES : MOST_FRAGMENTS);
}

XL_INLINE bool refuse_by(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    if (unlikely(!packet->is_noted))
        note_refusal(packet, policy, number);
    packet->last_refuser = number + 1;
    return refuse(packet, rule_at(policy, number)->reason, number + 1);
}

/* Makes keys up to the first rule that is known to have no room. Returns its number + 1, or 0. */
SUBPROGRAM __u32 find_budgets(struct packet *packet, const struct xl_policy *policy, __u32 first,
                              __u64 rules)
{
    if (!packet || !policy)
        return 0;
    packet->new_keys = 0;
    packet->refused_until_ms = 0;
    packet->is_noted = true;
    FOR_EACH_BIT(bit, rules) {
        const struct xl_rule *rule = rule_at(policy, first + bit);
        struct key *key = make_rule_key(packet, policy, first + bit);

        if (unlikely(!rule->limit.amount) || (FOR_REQUESTS && !cost_fits(packet, rule, key)))
            return first + bit + 1;
        if (FOR_REQUESTS)
            continue;

        const struct xl_entry *entry = find_budget(rule, key);

        if (!entry) {
            WRITE_ONCE(packet->new_keys, packet->new_keys + !rule->per_total);
        } else if (is_blocked(entry, rule, packet->now_ms, packet->reserving >> bit & 1) &&
                   !may_overdraw(packet, rule, entry)) {
            recall_refusal(packet, entry);
            return first + bit + 1;
        }
    }
    return 0;
}

SUBPROGRAM int refund_rule(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    if (!packet || !policy)
        return 0;

    const struct xl_rule *rule = rule_at(policy, number);
    const struct key *key = key_at(packet, number);

    if (rule->sharing == XL_SHARED)
        add_unsent(key->slot, -(__s32)cost_of(packet, rule));
    return refund(rule, key, cost_of(packet, rule));
}

SUBPROGRAM int refund_rules(struct packet *packet, const struct xl_policy *policy, __u32 first,
                            __u64 rules)
{
    FOR_EACH_BIT(bit, rules)
        refund_rule(packet, policy, first + bit);
    return 0;
}

/* Returns as find_budgets(). */
SUBPROGRAM __u32 charge_rules(struct packet *packet, const struct xl_policy *policy, __u64 first,
                              __u64 rules)
{
    if (!packet || !policy)
        return 0;
    FOR_EACH_BIT(bit, rules) {
        const struct xl_rule *rule = rule_at(policy, first + bit);
        struct key *key = key_at(packet, first + bit);
        const __u64 terms = (packet->ip.traits & FOLLOWS_FIRST ? IMPOSED : 0) |
                            (packet->reserving >> bit & 1 ? RESERVING : 0);

        /* Or the compiler keeps a second pointer to each on the stack. */
        barrier_var(rule);
        barrier_var(key);
        if (unlikely(!charge(packet, rule, key, cost_of(packet, rule) | terms)))
            return first + bit + 1;
        if (unlikely(rule->sharing == XL_SHARED))
            add_unsent(key->slot, (__s32)cost_of(packet, rule));
    }
    return 0;
}

XL_INLINE bool have_room(struct packet *packet, const struct xl_policy *policy, __u32 first,
                         __u64 rules)
{
    const __u32 refuser = find_budgets(packet, policy, first, rules);

    return !refuser || refuse_by(packet, policy, refuser - 1);
}

XL_INLINE bool take_room(struct packet *packet, const struct xl_policy *policy, __u32 first,
                         __u64 rules)
{
    const __u32 refuser = charge_rules(packet, policy, first, rules);

    if (likely(!refuser))
        return true;
    refund_rules(packet, policy, first, rules & ~(~0ULL << (refuser - 1 - first) % 64));
    packet->is_noted = false;
    return refuse_by(packet, policy, refuser - 1);
}

XL_INLINE bool apply_rules(struct packet *packet, const struct xl_policy *policy, __u32 first,
                           __u64 rules)
{
    return have_room(packet, policy, first, rules) && take_room(packet, policy, first, rules);
}

/* The same, with what only enforcing rules have between the two passes. */
XL_INLINE bool apply_enforcing_rules(struct packet *packet, const struct xl_policy *policy)
{
    const __u64 rules = packet->verdict.rules & policy->enforcing;

    if (!rules)
        return true;
    if (FOR_REQUESTS && packet->only_looks)
        return have_room(packet, policy, 0, rules);
    rank_packet(packet, policy);
    if (!have_room(packet, policy, 0, rules))
        return false;
    if (is_guarded_syn(packet, policy) && !admit_syn(packet, policy))
        return refuse(packet, XL_REASON_SYN, 0);
    if (unlikely(packet->new_keys) && !admit_newcomer(packet, policy, packet->new_keys))
        return refuse(packet, XL_REASON_NEWCOMERS, 0);
    FOR_EACH_BIT(number, packet->reserving)
        set_reserve(packet, policy, number);
    return take_room(packet, policy, 0, rules);
}

/* A guard is a total and a limit for each source. */
XL_INLINE bool apply_guard(struct packet *packet, const struct xl_policy *policy,
                           enum xl_builtin_rule total, enum xl_builtin_rule each)
{
    return apply_rules(packet, policy, XL_MAX_RULES,
                       1ULL << (total - XL_MAX_RULES) | 1ULL << (each - XL_MAX_RULES));
}

/* Charges what was admitted already, as by another server, to the key of a rule or of its strikes.
 */
SUBPROGRAM int impose(struct packet *packet, const struct xl_rule *rule, __u32 amount, __u32 flags)
{
    if (!packet || !rule)
        return 0;

    struct key *key = &packet->other_key;

    make_key(key, packet, rule, rule->ledger_id, flags);
    find_credit(packet, key);
    key->slot = rule->per_total ? rule->slot : XL_NO_SLOT;
    if (limit_of(rule, key)->amount)
        charge(packet, rule, key, amount | IMPOSED);
    return 0;
}

/*
 * The stages that hold a packet to its rules' budgets. The first two only read, so a packet that
 * any rule is known to refuse is charged to none and takes no lock. The last charges each; if it
 * loses a race for the last of a budget, it takes back the charges made before.
 *
 * A refuser is one more than a rule's number, or 0 for none.
 */
#pragma once

#include "stages/rank.h"
#include "stages/read_ahead.h"
#include "stages/reserves.h"
#include "tables/events.h"
#include "tables/open.h"

/* More than the largest datagram has at the least MTU of 576. */
#define MOST_FRAGMENTS      128
#define MOST_DATAGRAM_BYTES 65535

/* Of the rules with keys that have just refused, so many are asked first. */
#define SUSPECTS 2

/* Does once what follows from a key's having no room. Returns whether that is news. */
SUBPROGRAM bool mark_refusal(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    NOT_NULL(packet && policy);

    const struct xl_rule *rule = rule_at(policy, number);
    const struct key *key = key_at(packet, number);
    struct xl_entry *entry = entry_at(key->slot);

    if (rule->unit == XL_OPEN)
        return !remember(packet, count_hash(rule, key));
    if (!entry)
        return false;
    if (number < XL_MAX_RULES && policy->pooled >> number & 1)
        note_shortage(packet, rule, key);
    __sync_val_compare_and_swap(&entry->blocked_until_ms, key->blocked, key->blocked | XL_NOTED);
    if (key->blocked & XL_RESERVED)
        return false;
    if (!rule->per_total)
        set_priority(key->slot, XL_WORTH_REFUSED,
                     xl_lapse_of(&entry->usage, &rule->limit, key->blocked));
    return xl_mark_refusal(entry, rule->limit.period_ms, key->blocked, packet->now_ms);
}

XL_INLINE void note_refusal(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    if (likely(key_at(packet, number)->blocked & XL_NOTED) ||
        !mark_refusal(packet, policy, number) ||
        !pay_for_event(packet, policy, XL_RULE_REFUSAL_EVENTS))
        return;

    const struct xl_rule *rule = rule_at(policy, number);

    log_event(packet, rule, key_at(packet, number),
              policy->observe || rule->action == XL_OBSERVE ? XL_EVENT_OBSERVED : XL_EVENT_REFUSAL,
              0);
}

/* Under a `verified` rule, a SYN is challenged if an answer would get it in or earn it a ban. */
XL_INLINE bool refuse_by(struct packet *packet, const struct xl_policy *policy, __u32 refuser)
{
    const __u64 number = bounded(refuser - 1, XL_MAX_RULES), bit = 1ULL << number;
    const struct xl_rule *rule = &policy->rules[number];

    packet->found |= LACKS_ROOM;
    packet->cpu.refusers |= bit;
    if ((policy->verified & bit) && (packet->ip.traits & OPENS_CONNECTION) &&
        !(packet->found & HAS_ANSWERED) &&
        ((packet->keys[number].blocked & XL_RESERVED) ||
         (rule->ban_ms && !check_handshakes(packet, rule))))
        return refuse(packet, XL_REASON_SYN, refuser);
    return refuse(packet, XL_REASON_LIMIT, refuser);
}

/*
 * A flood is refused by the same few rules again and again. So this asks first those that have
 * refused on this CPU in this tick. A total that has will refuse every stranger until the next, and
 * a key's refusal is in the cache. No rule may get ahead of one that bans, and a regular must go on
 * to add to the demand.
 */
XL_INLINE bool repeat_refusal(struct packet *packet, const struct xl_policy *policy)
{
    __u64 suspects = packet->verdict.rules & packet->cpu.refusers;

    if (!suspects || unlikely(packet->ip.traits & FOLLOWS_FIRST))
        return true;

    const __u64 banning = packet->verdict.rules & policy->banning;

    suspects &= (banning ^ (banning - 1)) & (packet->reserving | ~policy->pooled);
    if (suspects & policy->plain_totals)
        return refuse(packet, XL_REASON_LIMIT, lowest_bit(suspects & policy->plain_totals) + 1);
    TAKE_BITS(number, suspects, SUSPECTS)
    {
        FORGET_FIELDS(packet);

        struct key *key = make_rule_key(packet, policy, number);
        const bool is_closed = policy->closed >> number & 1;

        if (!is_blocked(key->blocked, packet->now_ms, true) || !(key->blocked & XL_NOTED))
            key->blocked = is_closed ? XL_NOTED : cached_refusal(packet, key);
        if (is_closed || is_blocked(key->blocked, packet->now_ms, packet->reserving >> number & 1))
            return refuse_by(packet, policy, number + 1);
    }
    return true;
}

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

/* Sets the slot of a rule's key. Returns whether it has room, as far as is known. */
XL_INLINE bool locate_room(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    const struct xl_rule *rule = rule_at(policy, number);
    struct key *key = key_at(packet, number);
    const struct lease *lease = lease_with_room(packet, rule, number, cost_of(packet, rule));

    if (lease) {
        key->slot = lease->key.slot;
        return true;
    }
    key->blocked = XL_NOTED;
    if (unlikely(!rule->limit.amount))
        return false;

    const struct xl_entry *entry = locate_budget(rule, key);

    if (!entry) {
        packet->new_keys += !rule->per_total;
        return true;
    }
    key->blocked = blocked_of(entry, rule);
    return !is_blocked(key->blocked, packet->now_ms,
                       packet->reserving >> number % XL_MAX_RULES & 1) ||
           may_overdraw(packet, rule, entry);
}

SUBPROGRAM __u64 locate_rooms(struct packet *packet, const struct xl_policy *policy, __u64 rules)
{
    NOT_NULL(packet && policy);
    TAKE_BITS(number, rules, BATCH)
    {
        make_rule_key(packet, policy, number);
        if (policy->pooled >> number & 1 && !(packet->reserving >> number & 1))
            note_demand(packet, &policy->rules[number], number);
        if (!locate_room(packet, policy, number)) {
            packet->verdict.refuser = number + 1;
            return 0;
        }
    }
    return rules;
}

XL_INLINE bool find_budgets(struct packet *packet, const struct xl_policy *policy)
{
    if (weigh_packet(packet))
        read_lines(packet, policy);
    packet->new_keys = 0;
    IN_BATCHES(locate_rooms, packet, policy, packet->verdict.rules & policy->budgeted);
    return !packet->verdict.refuser || refuse_by(packet, policy, packet->verdict.refuser);
}

/* For a rule whose key has been located. A lease leaves the reserve, whoever takes it. */
XL_INLINE bool charge_rule(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    const struct xl_rule *rule = rule_at(policy, number);
    const __u64 bit = (__u64)(number < XL_MAX_RULES) << number % XL_MAX_RULES;
    __u64 reserve = 0;

    if (pay_from_lease(packet, rule, number, cost_of(packet, rule)))
        return true;
    if (packet->reserving & policy->verified & bit)
        reserve = reserve_for_answers(packet, rule, key_at(packet, number));
    else if (policy->pooled & bit)
        reserve = reserve_for_regulars(packet, rule, key_at(packet, number));
    packet->charge = (struct charge){reserve, .cost = cost_of(packet, rule)};
    if (packet->reserving & bit)
        packet->charge.terms = TERMS_RESERVING;
    else if (unlikely(packet->ip.traits & FOLLOWS_FIRST))
        packet->charge.terms = TERMS_IMPOSED;
    return pay_from_ledger(packet, policy, number);
}

SUBPROGRAM int refund_rules(struct packet *packet, const struct xl_policy *policy, __u64 rules)
{
    NOT_NULL(packet && policy);
    FOR_EACH_BIT(number, rules)
        refund(&policy->rules[number], &packet->keys[number],
               cost_of(packet, &policy->rules[number]), packet->now_ms);
    return 0;
}

SUBPROGRAM __u64 charge_rules(struct packet *packet, const struct xl_policy *policy, __u64 rules)
{
    NOT_NULL(packet && policy);
    TAKE_BITS(number, rules, BATCH)
    {
        if (!charge_rule(packet, policy, number)) {
            packet->verdict.refuser = number + 1;
            return 0;
        }
    }
    return rules;
}

XL_INLINE bool charge_budgets(struct packet *packet, const struct xl_policy *policy)
{
    IN_BATCHES(charge_rules, packet, policy, packet->verdict.rules & policy->budgeted);

    const __u32 refuser = packet->verdict.refuser;

    if (likely(!refuser))
        return true;
    refund_rules(packet, policy,
                 packet->verdict.rules & policy->budgeted & ~(~0ULL << (refuser - 1) % 64));
    return refuse_by(packet, policy, refuser);
}

/* Takes one rule through all of that. Returns whether it admits the packet. */
XL_INLINE bool apply_rule(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    make_rule_key(packet, policy, number);
    return locate_room(packet, policy, number) && charge_rule(packet, policy, number);
}

SUBPROGRAM bool apply_builtin(struct packet *packet, const struct xl_policy *policy,
                              enum xl_builtin_rule number)
{
    return !packet || !policy || apply_rule(packet, policy, number);
}

/* A guard that has a limit for each source, and a total. */
XL_INLINE bool apply_guard(struct packet *packet, const struct xl_policy *policy,
                           enum xl_builtin_rule total, enum xl_builtin_rule each)
{
    const enum xl_reason reason = rule_at(policy, total)->reason;

    if (is_spent(packet, total))
        return refuse(packet, reason, total + 1);
    if (!apply_builtin(packet, policy, each)) {
        packet->found |= LACKS_ROOM;
        return refuse(packet, reason, each + 1);
    }
    if (apply_builtin(packet, policy, total))
        return true;
    refund(rule_at(policy, each), key_at(packet, each), packet->segments, packet->now_ms);
    note_spent(packet, total);
    packet->found |= LACKS_ROOM;
    return refuse(packet, reason, total + 1);
}

/* An observing rule judges alone what the enforcing rules have admitted. A cap here is full. */
SUBPROGRAM __u64 observe_rules(struct packet *packet, const struct xl_policy *policy, __u64 rules)
{
    NOT_NULL(packet && policy);
    weigh_packet(packet);
    TAKE_BITS(number, rules, BATCH)
    {
        FORGET_FIELDS(packet);
        if (rule_at(policy, number)->unit != XL_OPEN && apply_rule(packet, policy, number))
            continue;
        packet->objectors |= 1ULL << number;
        note_refusal(packet, policy, number);
    }
    return rules;
}

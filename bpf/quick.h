/*
 * The three cases that make up nearly all of a heavy load, decided with few calls or none: a source
 * that the first rule is known to refuse, a forged source, and a busy source within its limit. Each
 * ends as it would in the two passes. Anything else is left to those.
 */
#pragma once

#include "strangers.h"

/* Reads all that a charge may, so that the CPU waits for memory once, and not under the lock. */
XL_INLINE struct xl_entry *warm_slot(__u32 slot)
{
    struct xl_entry *entry = entry_at(slot);
    const struct xl_standing *standing = standing_of(slot);

    if (entry && standing) {
        (void)READ_ONCE(entry->owner);
        (void)READ_ONCE(entry->usage.slices[0].last_ms);
        (void)READ_ONCE(entry->usage.slices[XL_SLICES - 1].last_ms);
        (void)READ_ONCE(standing->seen);
    }
    return entry;
}

/*
 * While the table is far from full, most keys stand first in one of their two sets. Reading both
 * lets the miss on the entry overlap with the one on the memo that tells which.
 */
SUBPROGRAM int warm_likely_slots(const struct packet *packet, const struct xl_rule *rule)
{
    struct visit visit;

    if (!packet || !rule)
        return 0;
    aim(&visit, XL_TABLE_SOURCES, packet, rule, key_owner(packet, rule, rule->ledger_id));

    const struct xl_place place = place_of(&visit);
    const struct group_lock *group = lock_of(place.set[0] * XL_SET_SLOTS);

    warm_slot(place.set[1] * XL_SET_SLOTS);
    warm_slot(place.set[0] * XL_SET_SLOTS);
    if (group)
        (void)READ_ONCE(group->claims);
    return 0;
}

SUBPROGRAM bool charge_at(__u32 slot, const struct xl_rule *rule, const struct packet *packet)
{
    if (!rule || !packet)
        return false;

    const struct bill bill = bill_for(packet, rule);
    const struct visit visit = {.key = spending_key(packet, rule), .slot = slot};

    return is_admission(charge_entry(&visit, &rule->limit, &bill));
}

XL_INLINE bool is_admitted_at(const struct hearing *hearing, __u32 slot, const struct xl_rule *rule)
{
    const struct packet *packet = hearing->packet;
    struct xl_entry *entry = warm_slot(slot);
    const struct xl_key key = spending_key(packet, rule);

    if (!entry || !holds(entry, &key))
        return false;
    if (!take_credit(entry, rule->revision, packet->now_ms, cost_of(packet, rule))) {
        if (is_blocked(entry, rule->revision, packet->now_ms))
            return false;
        hearing->cpu->charged_last = true;
        if (!charge_at(slot, rule, packet))
            return false;
    }
    if (unlikely(rule->sharing == XL_SHARED))
        add_unsent(slot, (__s32)cost_of(packet, rule));
    return true;
}

/* `rules` are the enforcing ones, at least one. */
XL_INLINE enum progress judge_quickly(const struct hearing *hearing, __u64 rules,
                                      struct verdict *verdict)
{
    const struct packet *packet = hearing->packet;
    const __u32 number = lowest_bit(rules);
    const struct xl_rule *rule = &hearing->policy->rules[number];

    if (unlikely(!(rule->quick >> family_of(packet) & 1) || !fits_memo(packet)))
        return UNDECIDED;

    __u64 others = rules ^ 1ULL << number;

    /* Or the compiler keeps both masks. */
    barrier_var(others);

    const enum progress progress = judge_stranger(hearing, rule, others, verdict);

    if (progress != UNDECIDED)
        return progress;

    struct xl_cpu *cpu = hearing->cpu;

    if (cpu->charged_last) {
        cpu->charged_last = false;
        warm_likely_slots(packet, rule);
    }

    struct xl_rule_counters *counters = element(&xdplimit_rules, rule->slot);
    const __u64 address = packet->source.high & rule->key_mask[family_of(packet)].high;
    const __u32 name = xl_memo_name(rule->id, family_of(packet), key_length(packet, rule));
    struct xl_memo *memo = find_memo(address, name);

    if (unlikely(!memo || !counters))
        return UNDECIDED;
    if (memo_refuses(memo, packet->now_ms, verdict->stamp)) {
        count_in_memo(memo, cpu, packet, TALLY_DROPPED);
        add_packet(&counters->dropped, packet);
        verdict->reason = XL_REASON_LIMIT;
        verdict->refuser = number + 1;
        if (likely(rule->action == XL_DROP && !rule->ban_ms)) {
            count_dropped(hearing->stats, packet, XL_REASON_LIMIT);
            return DROPPED;
        }
    } else if (!others && is_admitted_at(hearing, memo->slot, rule)) {
        count_in_memo(memo, cpu, packet, TALLY_PASSED);
        add_packet(&counters->passed, packet);
    } else {
        return UNDECIDED;
    }
    verdict->counted = true;
    return DECIDED;
}

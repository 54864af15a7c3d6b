/* Charging one key. All room is given out under the lock of the entry's group. */
#pragma once

#include "lib/clock.h"
#include "tables/claim.h"
#include "tables/filter.h"

/* An entry can go to another key between being found and being charged. */
#define CHARGE_TRIES 3

/* A lease takes at most this share of the spare room, so the last of a budget is never leased. */
#define LEASES_IN_ROOM 16

enum outcome {
    ADMITTED,
    REFUSED,
    EVICTED,
};

XL_INLINE const struct xl_limit *limit_of(const struct xl_rule *rule, const struct key *key)
{
    return key->owner & XL_KEY_STRIKES ? &rule->strikes : &rule->limit;
}

/* After a charge that changes its worth, or is its first in a second. A lease adds no worth. */
XL_INLINE void renew_entry(const struct packet *packet, const struct xl_limit *limit,
                           const struct key *key, const struct xl_entry *entry, bool is_returning)
{
    const __u64 spent = xl_excess(entry->usage.spent, packet->charge.leased);

    set_priority(key->slot, spent == packet->charge.cost ? XL_WORTH_NEW : xl_worth_of(spent),
                 xl_lapse_of(&entry->usage, limit, packet->now_ms));
    if (key_length(key) >= (packet->family == XL_IPV4 ? 32 : 64))
        note_admitted_source(packet, is_returning);
}

/* Before the usage is brought up to date, which only adds room. */
XL_INLINE __u32 lease_for(const struct charge *charge, const struct xl_usage *usage,
                          const struct xl_limit *limit)
{
    const __u64 taken = usage->spent + usage->debt + charge->reserve + charge->cost;

    return xl_min(charge->wanted, xl_excess(limit->capacity, taken) / LEASES_IN_ROOM);
}

/*
 * Makes packet.charge, and tells the key when there is room again. It ends the deepest chains of
 * calls, so it calls no subprogram.
 */
SUBPROGRAM enum outcome charge_slot(struct packet *packet, const struct xl_rule *rule,
                                    struct key *key)
{
    NOT_NULL(packet && rule && key);

    const struct xl_limit *limit = limit_of(rule, key);
    const __u64 time_ms = limit->algorithm == XL_FIXED ? clock_utc(packet) : packet->now_ms;
    struct xl_entry *entry = entry_at(key->slot);
    struct group_lock *group = lock_at(key->slot);

    if (!entry || !group)
        return EVICTED;
    bpf_spin_lock(&group->lock);
    if (unlikely(!holds(entry, key))) {
        if (key->slot >= XL_TOTAL_SLOTS) {
            bpf_spin_unlock(&group->lock);
            return EVICTED;
        }
        reset_entry(entry, 0, 0, key->owner & ~XL_KEY_KIND_MASK);
    }
    packet->charge.leased = lease_for(&packet->charge, &entry->usage, limit);
    FORGET_FIELDS(packet);
    XL_REREAD();

    const struct charge *charge = &packet->charge;
    const __u64 spent_before = entry->usage.spent, at_before_ms = entry->usage.at_ms;
    const struct xl_decision decision = xl_spend(
        &entry->usage, limit, time_ms, (__u64)charge->cost + charge->leased,
        charge->terms == TERMS_RESERVING ? charge->reserve : 0, charge->terms == TERMS_IMPOSED);

    FORGET_FIELDS(packet);
    FORGET_FIELDS(key);
    /* A reserve changes with time, so it is worked out again in each tick. */
    if (decision.wait_ms)
        key->blocked = packet->now_ms + decision.wait_ms;
    else
        key->blocked = decision.admitted ? 0 : (packet->now_ms + 1) | XL_RESERVED;
    WRITE_ONCE(entry->blocked_until_ms, key->blocked);
    entry->revision = rule->revision;
    packet->charge.receipt = (struct xl_receipt){entry->usage.at_ms, entry->usage.spent};
    bpf_spin_unlock(&group->lock);
    if (!decision.admitted)
        return REFUSED;

    const bool is_later = (entry->usage.at_ms ^ at_before_ms) >> XL_RENEWAL_SHIFT;

    if (unlikely(is_later || xl_is_worth_more(limit, entry->usage.spent, spent_before)) &&
        key->slot >= XL_TOTAL_SLOTS)
        renew_entry(packet, limit, key, entry, is_later && at_before_ms);
    return ADMITTED;
}

/* The same, and gives the key an entry if it has none. Returns whether the cost is admitted. */
XL_INLINE bool charge(struct packet *packet, const struct xl_rule *rule, struct key *key)
{
    enum outcome outcome =
        likely(key->slot != XL_NO_SLOT) ? charge_slot(packet, rule, key) : EVICTED;

    XL_UNROLL
    for (__u32 tried = 0; tried < CHARGE_TRIES; tried++)
        if (unlikely(outcome == EVICTED) && claim(key, rule->slot, packet->now_ms))
            outcome = charge_slot(packet, rule, key);
    if (unlikely(outcome == EVICTED)) {
        packet->found |= IS_UNTRACKED;
        key->blocked = 0;
    }
    return outcome != REFUSED;
}

/* Charges what was admitted already, as by another server. */
SUBPROGRAM int impose(struct packet *packet, const struct xl_rule *rule, struct key *key,
                      __u32 amount)
{
    if (!packet || !rule || !key || !limit_of(rule, key)->amount)
        return 0;
    packet->charge = (struct charge){.cost = amount, .terms = TERMS_IMPOSED};
    charge(packet, rule, key);
    return 0;
}

/* Takes back a recent charge. An amount of 0 takes back everything. */
SUBPROGRAM int refund(const struct xl_rule *rule, const struct key *key, __u32 amount, __u64 now_ms)
{
    NOT_NULL(rule && key);

    struct xl_entry *entry = entry_at(key->slot);
    struct group_lock *group = lock_at(key->slot);
    bool was_blocked = false;

    if (!entry || !group)
        return 0;
    if (rule->sharing == XL_SHARED)
        add_unsent(key->slot, -(__s32)amount);
    bpf_spin_lock(&group->lock);
    if (holds(entry, key)) {
        was_blocked = is_blocked(entry->blocked_until_ms, now_ms, true);
        if (amount)
            xl_refund(&entry->usage, limit_of(rule, key), amount);
        else
            xl_usage_clear(&entry->usage);
        WRITE_ONCE(entry->blocked_until_ms, 0);
    }
    bpf_spin_unlock(&group->lock);
    /* Another CPU may have cached a refusal meanwhile, unless it is a total's or a guard's. */
    if (was_blocked && amount && !rule->per_total && rule->slot < XL_RULE_SLOTS)
        __sync_fetch_and_add(&control.unblocks, 1);
    return 0;
}

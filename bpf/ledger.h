/* Charging one key. All room is given out under the lock of the entry's group. */
#pragma once

#include "claim.h"
#include "clock.h"
#include "filter.h"
#include "quotas.h"

/* An entry can go to another key between being found and being charged. */
#define CHARGE_TRIES 3

/* Added to a cost that is charged even if there is no room, or that must leave the key's reserve.
 */
#define IMPOSED   (1ULL << 32)
#define RESERVING (1ULL << 33)

enum charge {
    CHARGE_ADMITTED,
    CHARGE_REFUSED,
    CHARGE_EVICTED,
};

/* A request's cost counts as that many, and a quota that is used up as one that has refused. */
XL_INLINE __u32 worth_after(const struct xl_limit *limit, __u64 spent, __u32 cost)
{
    if (FOR_REQUESTS && spent >= limit->capacity)
        return XL_WORTH_REFUSED;
    return spent == (FOR_REQUESTS ? 1 : cost) ? XL_WORTH_NEW : xl_worth_of(spent);
}

/* After a charge that has changed the entry's worth, or is its first in a second. */
XL_INLINE void renew(const struct packet *packet, const struct xl_limit *limit,
                     const struct key *key, const struct xl_entry *entry, __u32 worth,
                     bool is_returning)
{
    /* A quota that ended at midnight must not keep its place against today's. */
    const bool has_known_end = FOR_REQUESTS && limit->algorithm == XL_FIXED && !entry->usage.debt;

    set_priority(key->slot, worth,
                 has_known_end ? packet->now_ms + xl_excess(entry->usage.at_ms, packet->utc_ms) +
                                     XL_RENEWAL_MS
                               : xl_lapse_of(&entry->usage, limit, packet->now_ms));
    if (key->table == XL_TABLE_SOURCES && key_length(key) >= (packet->family == XL_IPV4 ? 32 : 64))
        note_admitted_source(packet, is_returning);
}

/* A packet is admitted while any room is left past its reserve. A request must fit whole. */
XL_INLINE __u64 room_to_leave(const struct key *key, __u64 cost)
{
    return (cost & RESERVING ? key->reserve : 0) +
           (FOR_REQUESTS && !(cost & IMPOSED) ? (__u32)cost - 1 : 0);
}

/*
 * Sets refused_until_ms to when there is room again, if there is none now. It ends the deepest
 * chains of calls, so it calls no subprogram.
 */
SUBPROGRAM enum charge charge_slot(struct packet *packet, const struct xl_rule *rule,
                                   const struct key *key, __u64 cost)
{
    if (!packet || !rule || !key)
        return CHARGE_EVICTED;

    const struct xl_limit *limit = credited_limit(packet, rule, key);
    const __u64 time_ms = limit->algorithm == XL_FIXED ? clock_utc_inline(packet) : packet->now_ms;
    struct xl_entry *entry = entry_at(key->slot);
    struct group_lock *group = lock_at(key->slot);

    if (!entry || !group)
        return CHARGE_EVICTED;
    bpf_spin_lock(&group->lock);
    if (unlikely(!holds(entry, key))) {
        if (key->slot >= XL_TOTAL_SLOTS) {
            bpf_spin_unlock(&group->lock);
            return CHARGE_EVICTED;
        }
        reset_entry(entry, 0, 0, key->owner & ~XL_KEY_KIND_MASK);
    }

    const __u64 spent_before = entry->usage.spent, at_before_ms = entry->usage.at_ms;
    const struct xl_decision decision = xl_spend(&entry->usage, limit, time_ms, (__u32)cost,
                                                 room_to_leave(key, cost), cost & IMPOSED);
    const __u64 spent = entry->usage.spent;
    const bool is_later = (entry->usage.at_ms ^ at_before_ms) >> XL_RENEWAL_SHIFT;

    packet->refused_until_ms = decision.wait_ms ? packet->now_ms + decision.wait_ms : 0;
    /* A reserve changes with time, so it is worked out again in each tick. */
    WRITE_ONCE(entry->blocked_until_ms, decision.admitted || decision.wait_ms
                                            ? packet->refused_until_ms
                                            : (packet->now_ms + 1) | XL_RESERVED);
    entry->revision = rule->revision;
    bpf_spin_unlock(&group->lock);
    if (!decision.admitted)
        return CHARGE_REFUSED;
    if (unlikely(is_later || (FOR_REQUESTS && decision.wait_ms) ||
                 xl_is_worth_more(limit, spent, spent_before)) &&
        key->slot >= XL_TOTAL_SLOTS)
        renew(packet, limit, key, entry, worth_after(limit, spent, cost), is_later && at_before_ms);
    return CHARGE_ADMITTED;
}

/* Returns whether the cost is admitted. The key's slot must have been looked for. */
XL_INLINE bool charge(struct packet *packet, const struct xl_rule *rule, struct key *key,
                      __u64 cost)
{
    enum charge charge =
        likely(key->slot != XL_NO_SLOT) ? charge_slot(packet, rule, key, cost) : CHARGE_EVICTED;

    XL_UNROLL
    for (__u32 tried = 0; tried < CHARGE_TRIES; tried++)
        if (unlikely(charge == CHARGE_EVICTED) && claim(key, rule->slot, packet->now_ms))
            charge = charge_slot(packet, rule, key, cost);
    if (unlikely(charge == CHARGE_EVICTED))
        packet->is_untracked = true;
    return charge != CHARGE_REFUSED;
}

/* Takes back a charge just made. A cost of 0 takes back everything. */
SUBPROGRAM int refund(const struct xl_rule *rule, const struct key *key, __u32 cost)
{
    if (!rule || !key)
        return 0;

    struct xl_entry *entry = entry_at(key->slot);
    struct group_lock *group = lock_at(key->slot);
    struct xl_control *control = element(&xdplimit_ctl, 0);
    bool was_blocked = false;

    if (!entry || !group || !control)
        return 0;
    bpf_spin_lock(&group->lock);
    if (holds(entry, key)) {
        was_blocked = entry->blocked_until_ms;
        if (cost)
            xl_refund(&entry->usage, limit_of(rule, key), cost);
        else
            xl_usage_clear(&entry->usage);
        WRITE_ONCE(entry->blocked_until_ms, 0);
    }
    bpf_spin_unlock(&group->lock);
    /* Another CPU may have cached a refusal meanwhile. */
    if (was_blocked && cost && !FOR_REQUESTS && rule->slot < XL_RULE_SLOTS)
        __sync_fetch_and_add(&control->unblocks, 1);
    return 0;
}

/* Whether a built-in total has no room, or with RESERVING, none past its key's reserve. */
XL_INLINE bool is_exhausted(const struct packet *packet, const struct xl_policy *policy,
                            enum xl_builtin_rule number, __u64 terms)
{
    const struct xl_entry *total = entry_at(XL_BUILTIN_SLOT(number));
    const struct xl_rule *rule = &policy->rules[number];

    return !rule->limit.amount ||
           (total && is_blocked(total, rule, packet->now_ms, terms & RESERVING));
}

/* Takes from a built-in total. While it has no room, this only reads. */
XL_INLINE bool take_tokens(struct packet *packet, const struct xl_policy *policy,
                           enum xl_builtin_rule number, __u64 tokens)
{
    struct key *key = &packet->keys[number];

    if (is_exhausted(packet, policy, number, tokens))
        return false;
    key->owner = policy->rules[number].ledger_id << XL_KEY_ID_SHIFT;
    key->slot = XL_BUILTIN_SLOT(number);

    const __u64 refused_until_ms = packet->refused_until_ms;
    const enum charge charge = charge_slot(packet, &policy->rules[number], key, tokens);

    packet->refused_until_ms = refused_until_ms;
    return charge == CHARGE_ADMITTED;
}

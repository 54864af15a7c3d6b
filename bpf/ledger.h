/* Charging the ledger's entries. All room is given out under the lock of the entry's group. */
#pragma once

#include "clock.h"
#include "deferrals.h"
#include "xdplimit/algorithm.h"
#include "xdplimit/credit.h"

enum outcome {
    OUTCOME_GONE, /* the entry went to another key */
    OUTCOME_ADMITTED,
    OUTCOME_LAST_ADMITTED, /* and no room is left */
    OUTCOME_REFUSED,
};

XL_INLINE bool is_admission(enum outcome outcome)
{
    return outcome == OUTCOME_ADMITTED || outcome == OUTCOME_LAST_ADMITTED;
}

struct bill {
    __u64 now_ms;
    __u32 cost;
    __u16 revision;
    __u8 imposed; /* admitted by another server */
    __u8 may_credit;
};

/* Credit is negative. */
XL_INLINE bool is_blocked(const struct xl_entry *entry, __u16 revision, __u64 now_ms)
{
    return (__s64)now_ms < (__s64)READ_ONCE(entry->blocked_until_ms) && entry->revision == revision;
}

XL_INLINE bool take_credit(struct xl_entry *entry, __u16 revision, __u64 now_ms, __u32 cost)
{
    const __u64 word = READ_ONCE(entry->blocked_until_ms);

    return xl_credit_is_of(word, now_ms) && (word & XL_MAX_CREDIT) >= cost &&
           entry->revision == revision &&
           __sync_val_compare_and_swap(&entry->blocked_until_ms, word, word - cost) == word;
}

/* Under the lock, before the usage is touched. Returns the word as it was. */
XL_INLINE __u64 settle_credit(struct xl_entry *entry, const struct xl_limit *limit)
{
    __u64 word = READ_ONCE(entry->blocked_until_ms);

    if (xl_credit_left(word)) {
        word = __sync_lock_test_and_set(&entry->blocked_until_ms, 0);
        xl_refund(&entry->usage, limit, xl_credit_left(word));
    }
    return word;
}

/* Just after an admission. The last of the room is kept, so that the lock sees it run out. */
XL_INLINE __u32 grant_credit(struct xl_usage *usage, const struct xl_limit *limit)
{
    const __u32 credit =
        usage->debt ? 0 : xl_min(xl_excess(xl_room(usage, limit), 1), XL_MAX_CREDIT);

    usage->spent += credit;
    if (limit->algorithm == XL_SLIDING)
        usage->open_amount += credit;
    return credit;
}

XL_INLINE void aim_fixed(struct visit *visit, __u32 slot, __u32 id)
{
    *visit = (struct visit){.key.owner = id << XL_KEY_ID_SHIFT, .slot = slot};
}

SUBPROGRAM enum outcome charge_under_lock(const struct visit *visit, const struct xl_limit *limit,
                                          const struct bill *bill)
{
    if (!visit || !limit || !bill)
        return OUTCOME_GONE;

    struct xl_entry *entry = entry_at(visit->slot);
    struct xl_standing *standing = standing_of(visit->slot);
    struct group_lock *group = lock_of(visit->slot);
    const __u64 time_ms = limit->algorithm == XL_FIXED ? clock_utc(bill->now_ms) : bill->now_ms;
    const __u32 seen = bill->now_ms >> XL_SEEN_SHIFT;

    if (!entry || !standing || !group)
        return OUTCOME_GONE;
    if (standing->seen != seen)
        standing->seen = seen;
    bpf_spin_lock(&group->lock);
    if (unlikely(!holds(entry, &visit->key))) {
        if (visit->slot >= XL_FIXED_SLOTS) {
            bpf_spin_unlock(&group->lock);
            return OUTCOME_GONE;
        }
        reset_entry(entry, &visit->key);
    }

    const bool is_busy = xl_credit_is_of(settle_credit(entry, limit), bill->now_ms);
    const struct xl_decision decision =
        FOR_REQUESTS && bill->imposed
            ? (struct xl_decision){xl_impose(&entry->usage, limit, time_ms, bill->cost), true}
            : xl_charge(&entry->usage, limit, time_ms, bill->cost);

    const __u32 credit = is_busy && bill->may_credit ? grant_credit(&entry->usage, limit) : 0;

    WRITE_ONCE(entry->blocked_until_ms, decision.wait_ms ? bill->now_ms + decision.wait_ms
                                                         : xl_credit_word(bill->now_ms, credit));
    entry->revision = bill->revision;
    entry->held = false;
    bpf_spin_unlock(&group->lock);
    if (!decision.admitted)
        return OUTCOME_REFUSED;
    return decision.wait_ms ? OUTCOME_LAST_ADMITTED : OUTCOME_ADMITTED;
}

/* Whether the entry is new, which a word of 0 tells, or its acquaintance is due for renewal. */
XL_INLINE bool needs_filter(__u32 slot, __u64 now_ms)
{
    const struct xl_entry *entry = entry_at(slot);
    const struct xl_standing *standing = standing_of(slot);

    return entry && standing &&
           (!READ_ONCE(entry->blocked_until_ms) ||
            (standing->seen ^ (__u32)(now_ms >> XL_SEEN_SHIFT)) >> RENEWAL_SHIFT);
}

XL_INLINE enum outcome charge_entry(const struct visit *visit, const struct xl_limit *limit,
                                    const struct bill *bill)
{
    if ((!FOR_REQUESTS || visit->table == XL_TABLE_SOURCES) &&
        unlikely(needs_filter(visit->slot, bill->now_ms))) {
        acquaint(visit->key.address.high);
        collect_deferred(visit, limit, bill->now_ms);
    }
    return charge_under_lock(visit, limit, bill);
}

/* A cost of 0 takes back everything. */
SUBPROGRAM int refund_entry(const struct visit *visit, const struct xl_limit *limit, __u32 cost)
{
    if (!visit || !limit)
        return 0;

    struct xl_entry *entry = entry_at(visit->slot);
    struct group_lock *group = lock_of(visit->slot);
    struct xl_control *control = element(&xdplimit_ctl, 0);
    bool was_blocked = false;

    if (!entry || !group || !control)
        return 0;
    bpf_spin_lock(&group->lock);
    if (holds(entry, &visit->key)) {
        was_blocked = (__s64)settle_credit(entry, limit) > 0;
        if (cost)
            xl_refund(&entry->usage, limit, cost);
        else
            xl_usage_clear(&entry->usage);
        WRITE_ONCE(entry->blocked_until_ms, 0);
    }
    bpf_spin_unlock(&group->lock);
    if (was_blocked && cost && !FOR_REQUESTS)
        __sync_fetch_and_add(&control->pardons, 1);
    return 0;
}

XL_INLINE bool is_in_burst(const struct xl_entry *allowance, const struct xl_limit *limit,
                           __u32 cost)
{
    return allowance->usage.spent + cost < limit->capacity - limit->capacity / 16;
}

/*
 * Costs `burst_cost` until the burst is nearly spent, and 1 from then on. No allowance is a sliding
 * window, and saying so leaves most of the code out.
 */
SUBPROGRAM bool charge_allowance(const struct xl_policy *policy, enum xl_allowance allowance,
                                 __u64 now_ms, __u32 burst_cost)
{
    struct xl_entry *entry = entry_at(XL_RULE_SLOTS + allowance);
    struct group_lock *group = lock_of(XL_RULE_SLOTS + allowance);

    if (!policy || !entry || !group)
        return false;

    struct xl_limit limit = policy->allowances[allowance % XL_ALLOWANCES];

    limit.algorithm = limit.algorithm == XL_BUCKET ? XL_BUCKET : XL_ANCHORED;
    bpf_spin_lock(&group->lock);
    if (unlikely(!entry->owner)) {
        xl_usage_clear(&entry->usage);
        entry->owner = XL_ID_ALLOWANCE << XL_KEY_ID_SHIFT;
    }

    const __u32 cost = is_in_burst(entry, &limit, burst_cost) ? burst_cost : 1;
    const struct xl_decision decision = xl_charge(&entry->usage, &limit, now_ms, cost);

    WRITE_ONCE(entry->blocked_until_ms, decision.wait_ms ? now_ms + decision.wait_ms : 0);
    bpf_spin_unlock(&group->lock);
    return decision.admitted;
}

XL_INLINE bool is_exhausted(enum xl_allowance allowance, __u64 now_ms)
{
    const struct xl_entry *entry = entry_at(XL_RULE_SLOTS + allowance);

    return !entry || now_ms < READ_ONCE(entry->blocked_until_ms);
}

/* Takes a token. While there is none, this only reads. */
XL_INLINE bool is_allowed(const struct xl_policy *policy, enum xl_allowance allowance, __u64 now_ms)
{
    return !is_exhausted(allowance, now_ms) && charge_allowance(policy, allowance, now_ms, 1);
}

/* What only requests have: a cost that is charged whole or not at all, and credits. */
#pragma once

#include "clock.h"
#include "table.h"
#include "xdplimit/algorithm.h"

XL_INLINE bool takes_credit(const struct key *key)
{
    return FOR_REQUESTS && (key->owner & (XL_KEY_KIND_MASK | XL_KEY_STRIKES)) == XL_KEY_API;
}

XL_INLINE struct key *make_credit_key(struct packet *request, const struct key *budget)
{
    struct key *key = &request->credit_key;

    key->address = budget->address;
    key->owner = budget->owner | XL_KEY_CREDIT;
    key->hash = hash_of(key->address.high, key->address.low, key->owner);
    key->table = XL_TABLE_API_KEYS;
    return key;
}

/* For a key that has just been made. */
XL_INLINE void find_credit(struct packet *request, struct key *key)
{
    const struct xl_control *control = element(&xdplimit_ctl, 0);

    if (!control || !takes_credit(key))
        return;
    key->credit = 0;
    if (!control->credits_end_utc_ms || clock_utc(request) >= control->credits_end_utc_ms)
        return;

    const struct xl_entry *entry = find(make_credit_key(request, key));

    if (entry && entry->usage.at_ms > request->utc_ms)
        key->credit = entry->usage.spent;
}

XL_INLINE const struct xl_limit *limit_of(const struct xl_rule *rule, const struct key *key)
{
    return key->owner & XL_KEY_STRIKES ? &rule->strikes : &rule->limit;
}

/* With the key's credit. For a request, it holds until the next call. */
XL_INLINE const struct xl_limit *credited_limit(struct packet *packet, const struct xl_rule *rule,
                                                const struct key *key)
{
    if (!FOR_REQUESTS)
        return limit_of(rule, key);
    packet->limit = *limit_of(rule, key);
    xl_limit_add_credit(&packet->limit, takes_credit(key) ? key->credit : 0);
    XL_REREAD();
    return &packet->limit;
}

/* Works on a copy, as a request that is refused after all must start no window. */
SUBPROGRAM bool has_room_by_now(struct packet *request, const struct key *key)
{
    if (!request || !key)
        return false;

    const struct xl_limit *limit = &request->limit;
    const __u64 time_ms =
        limit->algorithm == XL_FIXED ? clock_utc_inline(request) : request->now_ms;
    const struct xl_entry *entry = entry_at(key->slot);
    struct group_lock *group = lock_at(key->slot);

    if (!entry || !group)
        return true;
    bpf_spin_lock(&group->lock);
    request->usage = entry->usage;
    bpf_spin_unlock(&group->lock);
    xl_advance(&request->usage, limit, time_ms);
    XL_REREAD();
    /* Less room than the cost is a refusal of this request alone. */
    request->refused_until_ms = request->now_ms + (xl_wait(&request->usage, limit, time_ms) ?: 1);
    if (xl_room(&request->usage, limit) < request->cost)
        return false;
    request->refused_until_ms = 0;
    return true;
}

/* When an entry next has room was worked out before any credit, and before the clock was set. */
XL_INLINE bool is_still_blocked(struct packet *request, const struct xl_rule *rule,
                                const struct xl_entry *entry)
{
    return is_blocked(entry, rule, request->now_ms, false) &&
           request->limit.capacity == rule->limit.capacity &&
           (rule->limit.algorithm != XL_FIXED || clock_utc(request) < entry->usage.at_ms);
}

/* Whether the request's whole cost fits a budget. Sets the key's slot and its credit. */
SUBPROGRAM bool cost_fits(struct packet *request, const struct xl_rule *rule, struct key *key)
{
    if (!request || !rule || !key)
        return false;
    find_credit(request, key);

    const struct xl_limit *limit = credited_limit(request, rule, key);
    const struct xl_entry *entry = find_budget(rule, key);

    if (!entry)
        return request->cost <= limit->capacity;
    /* Time only takes from what is owed. */
    if (entry->usage.spent + entry->usage.debt + request->cost < limit->capacity)
        return true;
    if (is_still_blocked(request, rule, entry)) {
        recall_refusal(request, entry);
    } else {
        if (has_room_by_now(request, key))
            return true;
        request->is_noted = false;
    }
    request->is_noted |= request->only_looks;
    return false;
}

/*
 * The newcomers guard bounds how fast unknown sources enter the ledger. Past its rate, a source
 * must send twice, which forged sources seldom do.
 */
#pragma once

#include "first_packets.h"
#include "ledger.h"

/* The guard counts as pressed until this long after its last newcomer. */
#define PRESSED_MS 1000

enum pressure {
    GUARD_CALM,
    GUARD_PRESSED,   /* its burst is spent, so it admits no faster than its rate */
    GUARD_EXHAUSTED, /* and for now nobody */
};

enum welcome {
    WELCOME_REFUSED,
    WELCOME_TRACKED,
    WELCOME_UNTRACKED,
};

XL_INLINE bool guard_is_on(const struct xl_policy *policy, enum xl_guard guard)
{
    return policy->guards >> guard & 1;
}

XL_INLINE enum pressure guard_pressure(const struct xl_policy *policy, __u64 now_ms)
{
    const struct xl_entry *entry = entry_at(XL_RULE_SLOTS + XL_ALLOW_NEWCOMERS);

    if (!entry || !guard_is_on(policy, XL_GUARD_NEWCOMERS))
        return GUARD_CALM;
    if (now_ms < READ_ONCE(entry->blocked_until_ms))
        return GUARD_EXHAUSTED;
    return now_ms < (__u64)entry->usage.at_ms + PRESSED_MS &&
                   !is_in_burst(entry, &policy->allowances[XL_ALLOW_NEWCOMERS], 1)
               ? GUARD_PRESSED
               : GUARD_CALM;
}

XL_INLINE bool may_track(const struct xl_policy *policy, enum xl_allowance allowance, __u64 now_ms)
{
    return !guard_is_on(policy, XL_GUARD_NEWCOMERS) || is_allowed(policy, allowance, now_ms);
}

XL_INLINE enum welcome welcome_retry(const struct xl_policy *policy, __u64 now_ms)
{
    return may_track(policy, XL_ALLOW_RETRIES, now_ms) ? WELCOME_TRACKED : WELCOME_UNTRACKED;
}

/*
 * `hash` is the source's. The burst pays for each of the `keys` that the ledger lacks, or under
 * several rules it would fill the whole table.
 */
XL_INLINE enum welcome welcome(const struct xl_policy *policy, enum xl_allowance allowance,
                               __u64 hash, __u32 keys, __u64 now_ms)
{
    if (!guard_is_on(policy, XL_GUARD_NEWCOMERS) ||
        (!is_exhausted(allowance, now_ms) && charge_allowance(policy, allowance, now_ms, keys)))
        return WELCOME_TRACKED;
    return is_retry(hash, now_ms) ? welcome_retry(policy, now_ms) : WELCOME_REFUSED;
}

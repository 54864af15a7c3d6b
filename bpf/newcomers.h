/*
 * The newcomers guard bounds how fast unknown sources enter the ledger. Past its rate, a source
 * must send twice, which forged sources seldom do.
 *
 * First packets are remembered as fingerprints in buckets of eight, first in, first out, so the
 * filter ages by fill. A fingerprint depends on the epoch, so it ages by time too, and nothing ever
 * has to be cleared. One first packet in 4096 is mistaken for a retry. CPUs write without a lock: a
 * lost write costs a client one more try.
 */
#pragma once

#include "ledger.h"

/* A first packet is remembered for 8 to 16 s. */
#define EPOCH_SHIFT 13
#define EPOCH_STEP  0x9e37

enum welcome {
    WELCOME_REFUSED,
    WELCOME_TRACKED,
    WELCOME_UNTRACKED,
};

XL_INLINE __u64 fingerprint(__u64 hash, __u64 epoch)
{
    return (__u16)(hash + epoch * EPOCH_STEP);
}

XL_INLINE struct xl_filter_bucket *filter_bucket(__u64 hash)
{
    return element(&xdplimit_filter, (hash >> 32) * setup.geometry.filter_buckets >> 32);
}

/* Remembers the source if this is its first packet. */
XL_INLINE bool is_retry(__u64 hash, __u64 now_ms)
{
    struct xl_filter_bucket *bucket = filter_bucket(hash);
    const __u64 current = fingerprint(hash, now_ms >> EPOCH_SHIFT);
    const __u64 previous = fingerprint(hash, (now_ms >> EPOCH_SHIFT) - 1);

    if (!bucket)
        return false;

    const __u64 newer = READ_ONCE(bucket->word[0]);
    const __u64 older = READ_ONCE(bucket->word[1]);

    if (equal_lanes(newer, current * LANE_LOWS) | equal_lanes(older, current * LANE_LOWS) |
        equal_lanes(newer, previous * LANE_LOWS) | equal_lanes(older, previous * LANE_LOWS))
        return true;
    WRITE_ONCE(bucket->word[1], older << 16 | newer >> 48);
    WRITE_ONCE(bucket->word[0], newer << 16 | current);
    return false;
}

XL_INLINE bool guard_is_on(const struct xl_policy *policy, enum xl_guard guard)
{
    return policy->guards >> guard & 1;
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
 * `hash` is that of the first of the keys that the ledger lacks. The burst pays for each of them,
 * or under several rules it would fill the whole table.
 */
XL_INLINE enum welcome welcome(const struct xl_policy *policy, enum xl_allowance allowance,
                               __u64 hash, __u32 keys, __u64 now_ms)
{
    if (!guard_is_on(policy, XL_GUARD_NEWCOMERS) ||
        (!is_exhausted(allowance, now_ms) && charge_allowance(policy, allowance, now_ms, keys)))
        return WELCOME_TRACKED;
    return is_retry(hash, now_ms) ? welcome_retry(policy, now_ms) : WELCOME_REFUSED;
}

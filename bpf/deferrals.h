/*
 * Deferred charges. Most sources that the guard admits during a flood are forged and never send
 * again, yet an entry for one costs several misses and pushes a real client out of the table. So
 * under a short period, a first packet's charge waits in the source's line of the filter instead.
 * If the key gets an entry before the charge has lapsed, the entry starts with it, as of the time
 * when it was made: the count is as exact as if it had been there all along. Lapsed or not, the
 * charge is also the receipt for the guard's token, so the entry costs no second one.
 *
 * A key has either an entry or a deferred charge: both are made under the lock of its group.
 */
#pragma once

#include "acquaintances.h"
#include "xdplimit/algorithm.h"

/* Longer, and few lines would be free. */
#define LONGEST_DEFERRAL_MS 10000

XL_INLINE __u64 *deferred_charge_in(const struct line *line)
{
    return &line->tail->word[XL_DEFERRAL_WORD % 2];
}

/*
 * 0 if it has lapsed. Another CPU's clock may be a little ahead. A charge that nothing overwrites
 * for 2^32 ms counts once more, if its key comes back just then.
 */
XL_INLINE __u32 time_left_ms(__u64 charge, __u64 now_ms)
{
    const __u32 left_ms = (__u32)charge - (__u32)now_ms;

    return left_ms <= 2 * LONGEST_DEFERRAL_MS ? left_ms : 0;
}

XL_INLINE bool may_defer(const struct xl_rule *rule, __u32 cost)
{
    return cost == 1 && rule->sharing == XL_LOCAL && rule->limit.algorithm != XL_FIXED &&
           rule->limit.period_ms <= LONGEST_DEFERRAL_MS;
}

/* What it takes to defer a key's charge. */
struct deferral {
    __u64 *word;
    const union xl_tags *tags[2];
    struct group_lock *group;
    __u64 pattern;
    __u64 was;
};

XL_INLINE bool may_have_entry(const struct deferral *deferral)
{
    return equal_tags(deferral->tags[0], deferral->pattern) |
           equal_tags(deferral->tags[1], deferral->pattern);
}

/* Fails if the key may have an entry, or if its line holds a charge already. Takes no lock. */
XL_INLINE bool prepare_deferral(struct deferral *deferral, const struct visit *visit,
                                const struct line *line, __u64 now_ms)
{
    const struct xl_place place = place_of(visit);

    *deferral = (struct deferral){
        .word = deferred_charge_in(line),
        .tags = {tags_of(place.set[0]), tags_of(place.set[1])},
        .group = lock_of(place.set[0] * XL_SET_SLOTS),
        .pattern = xl_lanes_of(place.tag),
    };
    if (!deferral->tags[0] || !deferral->tags[1] || !deferral->group)
        return false;
    /* Read now, so that a miss on the lock overlaps with the others. */
    (void)READ_ONCE(deferral->group->claims);
    deferral->was = READ_ONCE(*deferral->word);
    return !may_have_entry(deferral) && !time_left_ms(deferral->was, now_ms);
}

/* Fails only in a race. Keys of other groups share the line, so the lock does not cover it. */
XL_INLINE bool defer_charge(const struct deferral *deferral, __u64 key_hash, __u64 lapse_ms)
{
    bpf_spin_lock(&deferral->group->lock);

    const bool deferred =
        !may_have_entry(deferral) &&
        __sync_val_compare_and_swap(deferral->word, deferral->was,
                                    xl_deferred_charge(key_hash, lapse_ms)) == deferral->was;

    bpf_spin_unlock(&deferral->group->lock);
    return deferred;
}

/* For a key that has no entry. */
SUBPROGRAM bool has_deferred_charge(const struct visit *visit)
{
    struct line line;

    return visit && find_line(&line, filter_hash(visit->key.address.high, 0)) &&
           xl_is_charge_of(READ_ONCE(*deferred_charge_in(&line)), visit->hash);
}

/* Every CPU that finds an entry new calls this before it charges it. */
SUBPROGRAM int collect_deferred(const struct visit *visit, const struct xl_limit *limit,
                                __u64 now_ms)
{
    struct line line;

    if (!visit || !limit || !find_line(&line, filter_hash(visit->key.address.high, 0)))
        return 0;

    __u64 *word = deferred_charge_in(&line);
    const __u64 was = READ_ONCE(*word);
    const __u32 left_ms = time_left_ms(was, now_ms);

    if (!xl_is_charge_of(was, xl_hash(&setup.geometry.seed, &visit->key)))
        return 0;

    struct xl_entry *entry = entry_at(visit->slot);
    struct group_lock *group = lock_of(visit->slot);

    if (!entry || !group)
        return 0;
    bpf_spin_lock(&group->lock);
    if (holds(entry, &visit->key) && __sync_val_compare_and_swap(word, was, 0) == was && left_ms &&
        !entry->usage.spent)
        xl_start_with_one(&entry->usage, limit, now_ms + left_ms - limit->period_ms);
    bpf_spin_unlock(&group->lock);
    return 0;
}

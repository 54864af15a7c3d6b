/*
 * The quick way for a source that has left no trace in the filter, while the newcomers guard is
 * pressed.
 *
 * Nearly all of its cost is the one miss on the source's line. The CPU runs on through that only
 * as far as its instruction window reaches, so the line is read last, and as little as possible
 * follows: the driver's work on the frame then falls within the wait.
 */
#pragma once

#include "precedents.h"

/* All but the first have been counted for the rule and the source, but not in `stats`. */
enum ruling {
    NO_RULING,
    RULED_ADMITTED,
    RULED_OVER_LIMIT,
    RULED_NEWCOMER,
};

/* On one of the guard's tokens. The source is counted and tracked from its next packet on. */
SUBPROGRAM bool admit_stranger(const struct precedent *precedent, __u64 key, __u32 cost)
{
    const struct xl_policy *policy = policy_of(precedent);

    if (!precedent || !policy)
        return false;

    const struct xl_rule *rule = rule_at(policy, precedent->number);
    const __u64 now_ms = time_of(precedent);
    const __u64 hash = filter_hash(key, 0);
    struct deferral deferral;
    struct visit visit;
    struct line line;

    if (!may_defer(rule, cost))
        return false;
    aim_under(&visit, precedent, key);
    if (!find_line(&line, hash) || !prepare_deferral(&deferral, &visit, &line, now_ms) ||
        !charge_allowance(policy, XL_ALLOW_NEWCOMERS, now_ms, 1) ||
        !defer_charge(&deferral, visit.hash, now_ms + rule->limit.period_ms))
        return false;
    /* Remembers it, so that its next packet gets past the guard. */
    is_retry(hash, now_ms);
    return true;
}

/* Reads the stranger's line too, so that the two misses overlap. */
SUBPROGRAM bool is_acquaintance_beside(__u64 address, __u64 stranger)
{
    const struct xl_filter_bucket *head =
        element(&xdplimit_filter, xl_filter_line(filter_hash(stranger, 0), setup.filter_lines));

    if (head)
        (void)READ_ONCE(head->word[0]);
    return is_acquaintance(address);
}

SUBPROGRAM bool may_refuse(const struct xl_rule *rule, const struct packet *packet, __u64 stranger)
{
    if (!rule || !packet || !rule->limit.amount)
        return true;
    if (rule->per_total) {
        const struct xl_entry *total = entry_at(rule->slot);

        return !total || is_blocked(total, rule->revision, packet->now_ms);
    }

    const __u64 key = key_address(packet, rule).high;

    return key != stranger && is_acquaintance_beside(key, stranger);
}

/*
 * Whether something ranks above the guard, if the source's key is a stranger: the source is known
 * though its key is wider, or one of the other rules may refuse the packet.
 */
SUBPROGRAM bool may_outrank_guard(const struct precedent *precedent, __u64 source)
{
    const struct xl_policy *policy = policy_of(precedent);
    struct packet packet;

    if (!precedent || !policy)
        return true;

    const __u64 key = source & precedent->key_mask;

    if (key != source && is_acquaintance_beside(source, key))
        return true;
    recall_packet(&packet, precedent, source, 0);
    FOR_EACH_BIT(number, precedent->others)
        if (may_refuse(&policy->rules[number], &packet, key))
            return true;
    return false;
}

XL_INLINE enum ruling judge_stranger(const struct precedent *precedent, const struct packet *packet)
{
    const __u64 key = packet->source.high & precedent->key_mask;

    if (precedent->pressure == GUARD_CALM ||
        (unlikely(key != packet->source.high || precedent->others) &&
         ((precedent->others && precedent->pressure != GUARD_EXHAUSTED) ||
          may_outrank_guard(precedent, packet->source.high))))
        return NO_RULING;

    const __u64 hash = filter_hash(key, 0);
    struct first_packets first;
    struct line line;

    if (!find_line(&line, hash) ||
        !find_first_packets(&first, &precedent->phase, line.first_bucket, hash))
        return NO_RULING;

    __u64 pattern = acquaintance_pattern(hash);

    barrier_var(first.compared);
    barrier_var(first.pattern);
    barrier_var(pattern);

    __u64 lanes = acquainted_lanes(&line, pattern) | similar_lanes(first.written, &first);

    if (unlikely(first.other))
        lanes |= similar_lanes(first.other, &first);
    if (xl_any_zero(lanes))
        return NO_RULING;
    if (unlikely(precedent->pressure != GUARD_EXHAUSTED)) {
        if (!admit_stranger(precedent, key, cost_under(precedent, packet)))
            return NO_RULING;
        count_in_slot(packet, precedent->slot, TALLY_PASSED);
        return RULED_ADMITTED;
    }
    remember(&first, hash, packet->now_ms);
    return RULED_NEWCOMER;
}

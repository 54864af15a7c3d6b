/*
 * The quick way for a source that has left no trace in the filter, while the newcomers guard is
 * pressed.
 *
 * Nearly all of its cost is two misses in the filter, which overlap. The CPU runs on through them
 * only as far as its instruction window reaches, so those reads come last, and as little as
 * possible follows: the driver's work on the frame then falls within the wait.
 */
#pragma once

#include "precedents.h"

/* After a ruling, only `stats` has yet to count the packet. */
enum ruling {
    NO_RULING,
    RULED_ADMITTED,
    RULED_OVER_LIMIT,
    RULED_NEWCOMER,
};

/* On one of the guard's tokens. The source is counted and tracked from its next packet on. */
SUBPROGRAM bool admit_stranger(const struct precedent *precedent, __u64 source, __u32 cost)
{
    const struct xl_policy *policy = policy_of(precedent);

    if (!precedent || !policy)
        return false;

    const struct xl_rule *rule = rule_at(policy, precedent->number);
    const __u64 now_ms = time_of(precedent);
    const __u64 key = key_under(precedent, source);
    struct deferral deferral;
    struct visit visit;
    struct line line;

    if (!may_defer(rule, cost))
        return false;
    aim_under(&visit, precedent, key);
    if (!find_line(&line, filter_hash(key, 0)) ||
        !prepare_deferral(&deferral, &visit, &line, now_ms) ||
        !charge_allowance(policy, XL_ALLOW_NEWCOMERS, now_ms, 1) ||
        !defer_charge(&deferral, visit.hash, now_ms + rule->limit.period_ms))
        return false;
    /* Remembers it, so that its next packet gets past the guard. */
    is_retry(filter_hash(source, 0), now_ms);
    return true;
}

/* Reads what judge_stranger() will of the source too, so that the misses overlap. */
SUBPROGRAM bool is_acquaintance_beside(__u64 key, __u64 source)
{
    const __u64 hash = filter_hash(source, 0);
    const __u32 line = xl_filter_line(&setup.filter, hash);
    const struct xl_filter_bucket *head = element(&xdplimit_filter, line);
    const struct xl_filter_bucket *first_packets = first_packets_at(line, hash);

    if (head && first_packets) {
        (void)READ_ONCE(head->word[0]);
        (void)READ_ONCE(first_packets->word[0]);
    }
    return is_acquaintance(key);
}

/* If the source itself is no acquaintance. */
SUBPROGRAM bool may_refuse(const struct xl_rule *rule, const struct packet *packet)
{
    if (!rule || !packet || !rule->limit.amount)
        return true;
    if (rule->per_total) {
        const struct xl_entry *total = entry_at(rule->slot);

        return !total || is_blocked(total, rule->revision, packet->now_ms);
    }

    const __u64 key = key_address(packet, rule).high;

    return key != packet->source.high && is_acquaintance_beside(key, packet->source.high);
}

/*
 * Whether something ranks above the guard, if the source itself is a stranger: the first rule may
 * know its wider key, or one of the others may refuse the packet.
 */
SUBPROGRAM bool may_outrank_guard(const struct precedent *precedent, __u64 source)
{
    const struct xl_policy *policy = policy_of(precedent);
    struct packet packet;

    if (!precedent || !policy)
        return true;

    const __u64 key = key_under(precedent, source);

    if (key != source && is_acquaintance_beside(key, source))
        return true;
    recall_packet(&packet, precedent, source, 0);
    FOR_EACH_BIT(number, precedent->others)
        if (may_refuse(&policy->rules[number], &packet))
            return true;
    return false;
}

XL_INLINE enum ruling judge_stranger(const struct precedent *precedent, const struct packet *packet)
{
    const __u64 source = packet->source.high;

    if (precedent->pressure == GUARD_CALM ||
        (unlikely((source & ~precedent->key_mask) || precedent->others) &&
         ((precedent->others && precedent->pressure != GUARD_EXHAUSTED) ||
          may_outrank_guard(precedent, source))))
        return NO_RULING;

    const __u64 hash = filter_hash(source, 0);
    struct line line;
    struct xl_filter_bucket *first_packets =
        find_line(&line, hash) ? first_packets_at(line.first_bucket, hash) : NULL;

    if (!first_packets)
        return NO_RULING;

    __u64 as_acquaintance = acquaintance_pattern(hash);
    __u64 as_first_packet = first_packet_pattern(hash, &precedent->epoch);
    __u64 compared = precedent->epoch.compared;

    barrier_var(as_acquaintance);
    barrier_var(as_first_packet);
    barrier_var(compared);
    if (xl_any_zero(similar_lanes(first_packets, as_first_packet, compared) |
                    acquainted_lanes(&line, as_acquaintance)))
        return NO_RULING;
    if (unlikely(precedent->pressure != GUARD_EXHAUSTED)) {
        if (!admit_stranger(precedent, source, cost_under(precedent, packet)))
            return NO_RULING;
        count_in_slot(packet, precedent->slot, TALLY_PASSED);
        return RULED_ADMITTED;
    }
    remember(first_packets, as_first_packet);
    return RULED_NEWCOMER;
}

/*
 * The quick way for a source that has left no trace in the filter, while the newcomers guard is
 * pressed.
 *
 * Nearly all of its cost is the one miss on the source's line. The CPU runs on through that only
 * as far as its instruction window reaches, so the line is read last, and as little as possible
 * follows: the driver's work on the frame then falls within the wait.
 */
#pragma once

#include "parse.h"
#include "verdict.h"

/* A packet that may belong to an open connection needs a lookup before the guard may refuse it. */
XL_INLINE bool may_be_refused_as_new(const struct packet *packet, enum flow flow)
{
    return flow == FLOW_NONE &&
           (packet->protocol != IPPROTO_TCP || (packet->traits & OPENS_CONNECTION));
}

/* On one of the guard's tokens. The source is counted and tracked from its next packet on. */
SUBPROGRAM bool admit_stranger(const struct xl_policy *policy, const struct xl_rule *rule,
                               const struct packet *packet)
{
    struct deferral deferral;
    struct visit visit;
    struct line line;

    if (!rule || !packet || !may_defer(rule, cost_of(packet, rule)))
        return false;
    aim(&visit, XL_TABLE_SOURCES, packet, rule, key_owner(packet, rule, rule->ledger_id));

    const __u64 hash = filter_hash(visit.key.address.high, 0);

    if (!find_line(&line, hash) || !prepare_deferral(&deferral, &visit, &line, packet->now_ms) ||
        !charge_allowance(policy, XL_ALLOW_NEWCOMERS, packet->now_ms, 1) ||
        !defer_charge(&deferral, visit.hash, packet->now_ms + rule->limit.period_ms))
        return false;
    /* Remembers it, so that its next packet gets past the guard. */
    is_retry(hash, packet->now_ms);
    count_for_rule(packet, rule, TALLY_PASSED);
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
 * Whether something ranks above the guard, if `key` is a stranger: the source is known though its
 * key is wider, or one of the `others` among its rules may refuse the packet.
 */
SUBPROGRAM bool may_outrank_guard(const struct xl_policy *policy, const struct packet *packet,
                                  __u64 key, __u64 others)
{
    if (!policy || !packet ||
        (key != packet->source.high && is_acquaintance_beside(packet->source.high, key)))
        return true;
    FOR_EACH_BIT(number, others)
        if (may_refuse(&policy->rules[number], packet, key))
            return true;
    return false;
}

/* `rule` is the first that matches. */
XL_INLINE enum progress judge_stranger(const struct hearing *hearing, const struct xl_rule *rule,
                                       __u64 others, struct verdict *verdict)
{
    const struct packet *packet = hearing->packet;
    const enum pressure pressure = guard_pressure(hearing->policy, packet->now_ms);

    /* With fewer lines, acquaintances would push each other out. */
    if (pressure == GUARD_CALM || !may_be_refused_as_new(packet, verdict->flow) ||
        setup.filter_lines < setup.geometry.sources)
        return UNDECIDED;

    const __u64 key = packet->source.high & rule->key_mask[family_of(packet)].high;

    if (unlikely(key != packet->source.high || others) &&
        ((others && pressure != GUARD_EXHAUSTED) ||
         may_outrank_guard(hearing->policy, packet, key, others)))
        return UNDECIDED;

    const __u64 hash = filter_hash(key, 0);
    __u64 pattern = acquaintance_pattern(hash);
    struct first_packets first;
    struct line line;

    if (!find_line(&line, hash) ||
        !find_first_packets(&first, hearing->control, line.first_bucket, hash, packet->now_ms))
        return UNDECIDED;
    first.compared &= ~XL_LANE_HIGHS;
    barrier_var(first.compared);
    barrier_var(first.pattern);
    barrier_var(pattern);

    __u64 lanes = acquainted_lanes(&line, pattern) | similar_lanes(first.written, &first);

    if (unlikely(first.other))
        lanes |= similar_lanes(first.other, &first);
    if (xl_any_zero(lanes))
        return UNDECIDED;
    if (unlikely(pressure != GUARD_EXHAUSTED)) {
        verdict->counted = admit_stranger(hearing->policy, rule, packet);
        return verdict->counted ? DECIDED : UNDECIDED;
    }
    remember(&first, hash, packet->now_ms);
    count_dropped(hearing->stats, packet, XL_REASON_NEWCOMERS);
    verdict->reason = XL_REASON_NEWCOMERS;
    return DROPPED;
}

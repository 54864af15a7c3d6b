/*
 * The three cases that make up nearly all of a heavy load, decided with few calls or none: a source
 * that the first rule is known to refuse, a forged source, and a busy source within its limit. Each
 * ends as it would in the two passes. Anything else is left to those.
 */
#pragma once

#include "parse.h"
#include "verdict.h"

/* A packet that may belong to an open connection needs a lookup before the guard may refuse it. */
XL_INLINE bool may_be_refused_as_new(const struct hearing *hearing, enum flow flow)
{
    const struct packet *packet = hearing->packet;

    return is_exhausted(XL_ALLOW_NEWCOMERS, packet->now_ms) &&
           guard_is_on(hearing->policy, XL_GUARD_NEWCOMERS) && flow == FLOW_NONE &&
           (packet->protocol != IPPROTO_TCP || (packet->traits & OPENS_CONNECTION));
}

/*
 * Whether the ledger surely lacks the key, and its source under any other rule. Under a forged
 * flood, the tags and the filter all miss the cache, so all are read together: the CPU waits once.
 */
XL_INLINE bool is_unknown(const struct visit *visit, __u64 source)
{
    const struct xl_place place = place_of(visit);
    const struct xl_filter_bucket *bucket = filter_bucket(newcomer_hash(visit));
    const union xl_tags *first = tags_of(place.set[0]);
    const union xl_tags *second = tags_of(place.set[1]);
    const __u64 pattern = place.tag * LANE_LOWS;

    if (!bucket || !first || !second)
        return false;
    (void)READ_ONCE(bucket->word[0]);
    (void)READ_ONCE(first->word[0]);
    (void)READ_ONCE(second->word[0]);

    __u64 lanes = acquainted_lanes(source);

    for (__u32 word = 0; word < XL_SET_SLOTS / 4; word++) {
        lanes |= equal_lanes(READ_ONCE(first->word[word]), pattern);
        lanes |= equal_lanes(READ_ONCE(second->word[word]), pattern);
        barrier_var(lanes);
    }
    return !lanes;
}

SUBPROGRAM bool charge_at(__u32 slot, const struct xl_rule *rule, const struct packet *packet)
{
    if (!rule || !packet)
        return false;

    struct xl_cpu *cpu = element(&xdplimit_cpu, 0);

    if (cpu)
        cpu->charged_last = true;

    const struct bill bill = bill_for(packet, rule);
    const struct visit visit = {.key = spending_key(packet, rule), .slot = slot};
    const enum outcome outcome = charge_entry(&visit, &rule->limit, &bill);

    return outcome == OUTCOME_ADMITTED || outcome == OUTCOME_LAST_ADMITTED;
}

XL_INLINE bool is_admitted_at(__u32 slot, const struct xl_rule *rule, const struct packet *packet)
{
    struct xl_entry *entry = entry_at(slot);
    const struct xl_standing *standing = standing_of(slot);
    const struct xl_key key = spending_key(packet, rule);

    if (!entry || !standing)
        return false;

    /* Read now, so that a miss on it overlaps with the one on the entry. */
    (void)READ_ONCE(standing->seen);
    if (!holds(entry, &key))
        return false;
    if (!take_credit(entry, rule->revision, packet->now_ms, cost_of(packet, rule)) &&
        (is_blocked(entry, rule->revision, packet->now_ms) || !charge_at(slot, rule, packet)))
        return false;
    if (unlikely(rule->sharing == XL_SHARED))
        add_unsent(slot, (__s32)cost_of(packet, rule));
    return true;
}

/*
 * While the table is far from full, most keys stand first in one of their two sets. Reading both
 * lets the miss on the entry overlap with the one on the memo that tells which.
 */
XL_INLINE void warm_likely_entries(const struct packet *packet, const struct xl_rule *rule)
{
    struct visit visit;

    aim(&visit, XL_TABLE_SOURCES, packet, rule, key_owner(packet, rule, rule->ledger_id));

    const struct xl_place place = place_of(&visit);

    for (__u32 choice = 0; choice < 2; choice++) {
        const struct xl_entry *entry = entry_at(place.set[choice] * XL_SET_SLOTS);
        const struct xl_standing *standing = standing_of(place.set[choice] * XL_SET_SLOTS);

        if (entry && standing) {
            (void)READ_ONCE(entry->owner);
            (void)READ_ONCE(entry->usage.slices[0].last_ms);
            (void)READ_ONCE(standing->seen);
        }
    }
}

/* `rules` are the enforcing ones, at least one. Returns whether the verdict is made. */
XL_INLINE bool judge_quickly(const struct hearing *hearing, __u64 rules, struct verdict *verdict)
{
    const struct packet *packet = hearing->packet;
    const __u32 number = lowest_bit(rules);
    const struct xl_rule *rule = &hearing->policy->rules[number];

    if (unlikely(!(rule->quick >> family_of(packet) & 1) || !fits_memo(packet)))
        return false;

    const bool is_alone = !(rules & (rules - 1));

    if (is_alone && may_be_refused_as_new(hearing, verdict->flow)) {
        struct visit visit;

        aim(&visit, XL_TABLE_SOURCES, packet, rule, key_owner(packet, rule, rule->ledger_id));
        if (is_unknown(&visit, packet->source.high)) {
            if (is_retry(newcomer_hash(&visit), packet->now_ms))
                return false;
            verdict->reason = XL_REASON_NEWCOMERS;
            return verdict->counted = true;
        }
    }

    struct xl_cpu *cpu = element(&xdplimit_cpu, 0);

    if (!cpu)
        return false;
    if (cpu->charged_last) {
        cpu->charged_last = false;
        warm_likely_entries(packet, rule);
    }

    const __u64 address = packet->source.high & rule->key_mask[family_of(packet)].high;
    const __u32 name = xl_memo_name(rule->id, family_of(packet), key_length(packet, rule));
    struct xl_memo_line *line = memo_line(address, name);
    struct xl_memo *memo = line ? memo_in(line, address, name) : NULL;

    if (memo && memo_refuses(memo, packet->now_ms, verdict->stamp)) {
        count_in_memo(memo, cpu, packet, TALLY_DROPPED);
        count_for_rule(packet, rule, TALLY_DROPPED);
        verdict->reason = XL_REASON_LIMIT;
        verdict->refuser = number + 1;
        return verdict->counted = true;
    }
    if (!memo || !is_alone || !is_admitted_at(memo->slot, rule, packet))
        return false;
    count_in_memo(memo, cpu, packet, TALLY_PASSED);
    count_for_rule(packet, rule, TALLY_PASSED);
    return verdict->counted = true;
}

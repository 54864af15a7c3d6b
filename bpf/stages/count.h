/*
 * The counters. Each CPU writes only its own. An update of the hash map `sources` costs more than
 * all the rest of a drop, so it has an allowance, and past that counts wait in the cache.
 */
#pragma once

#include "tables/cache.h"

XL_INLINE void add_packet(struct xl_count *count, const struct packet *packet)
{
    count->bytes += packet->ip.bytes;
    count->packets += segments_of(packet);
}

/*
 * Moves what is pending to `sources`, with `more` packets for one tally. A source that finds no
 * room there is counted from a later packet on, and a heavy one always finds room.
 */
SUBPROGRAM int flush(struct packet *packet, struct xl_cached *cached, enum xl_tally tally,
                     __u32 more)
{
    static const struct xl_source_counters none;
    struct xl_source_key key;

    NOT_NULL(packet && cached);
    xl_source_key_of(&key, cached);

    struct xl_source_counters *counters = bpf_map_lookup_elem(&xdplimit_source, &key);
    const bool is_heavy =
        (cached->pending >> tally * XL_TALLY_BITS % 32 & XL_MOST_PENDING) + more > XL_MOST_PENDING;

    if (!counters && (is_heavy || take_allowance(packet, ADD_COUNTER))) {
        bpf_map_update_elem(&xdplimit_source, &key, &none, BPF_NOEXIST);
        counters = bpf_map_lookup_elem(&xdplimit_source, &key);
    }
    if (!counters)
        return 0;
    xl_add_pending(counters, cached, packet->now_ms);
    (&counters->passed)[bounded(tally, XL_TALLY_OBSERVED + 1)] += more;
    cached->pending &= XL_SEEN_AGAIN;
    return 0;
}

XL_INLINE void count_in_cache(struct packet *packet, struct xl_cached *cached, enum xl_tally tally,
                              __u32 packets)
{
    const __u32 shift = tally * XL_TALLY_BITS % 32;

    if (likely((cached->pending >> shift & XL_MOST_PENDING) + packets <= XL_MOST_PENDING)) {
        cached->pending += packets << shift;
        if (likely(!take_allowance(packet, FLUSH_COUNTS)))
            return;
        packets = 0;
    }
    flush(packet, cached, tally, packets);
}

/* Gives the key an entry. Where none can be had, the packets are counted in `sources` at once. */
SUBPROGRAM int count_uncached(struct packet *packet, const struct key *key, enum xl_tally tally,
                              __u32 packets, __u64 blocked)
{
    NOT_NULL(packet && key);

    struct xl_cached *victim = cache_victim(packet, key);
    struct xl_cached entry = {key->address, key->name, packet->now_ms, 0, 0, 0};

    if (!victim)
        return flush(packet, &entry, tally, packets);
    if (victim->pending > XL_SEEN_AGAIN)
        flush(packet, victim, tally, 0);
    *victim = entry;
    renew_cached(victim, packet, blocked);
    count_in_cache(packet, victim, tally, packets);
    return 0;
}

/* A refusal that lasts until `blocked` is cached with the count. */
XL_INLINE void count_for_key(struct packet *packet, const struct key *key, enum xl_tally tally,
                             __u32 packets, __u64 blocked)
{
    struct xl_cached *cached = find_cached(packet, key);

    if (unlikely(!cached)) {
        count_uncached(packet, key, tally, packets, blocked);
        return;
    }
    cached->pending |= XL_SEEN_AGAIN;
    renew_cached(cached, packet, blocked);
    count_in_cache(packet, cached, tally, packets);
}

XL_INLINE void count_for_rule(const struct packet *packet, const struct xl_rule *rule,
                              enum xl_tally tally)
{
    /* A built-in rule's slot lies past the end. */
    struct xl_rule_counters *counters = element(&xdplimit_rules, rule->slot);

    if (counters)
        add_packet(&counters->passed + bounded(tally, XL_TALLY_OBSERVED + 1), packet);
}

/* For a packet that passes, under rules whose keys have been made. */
SUBPROGRAM __u64 count_pass(struct packet *packet, const struct xl_policy *policy, __u64 rules,
                            enum xl_tally tally)
{
    NOT_NULL(packet && policy);
    TAKE_BITS(number, rules, BATCH)
    {
        FORGET_FIELDS(packet);
        count_for_rule(packet, &policy->rules[number], tally);
        if (packet->weight)
            count_for_key(packet, &packet->keys[number], tally,
                          packet->weight * segments_of(packet), 0);
    }
    return rules;
}

/* A drop by a total or a guard touches nothing of its source's: `top` estimates it from samples. */
XL_INLINE void count_refusal(struct packet *packet, const struct xl_policy *policy)
{
    const enum xl_reason reason = packet->verdict.reason;
    const enum xl_tally tally = policy->observe ? XL_TALLY_OBSERVED : XL_TALLY_DROPPED;
    __u64 number = packet->verdict.refuser - 1ULL;

    if (!packet->verdict.refuser) {
        if (reason != XL_REASON_DENY && reason != XL_REASON_BAN)
            return;
        number = reason == XL_REASON_DENY ? XL_RULE_DENY : XL_RULE_HAND_BAN;
    }

    const struct xl_rule *rule = rule_at(policy, number);

    count_for_rule(packet, rule, tally);
    if (rule->per_total && likely(!policy->observe))
        return;

    const bool has_key = (packet->found & LACKS_ROOM) && !rule->per_total;
    const __u64 blocked = has_key ? key_at(packet, number)->blocked & ~XL_NOTED : 0;
    /* A refusal that can be cached is always counted, as its entry is in hand. */
    if (!blocked)
        weigh_packet(packet);

    const __u32 packets = segments_of(packet) * (blocked ? 1 : packet->weight);

    if (!packets)
        return;
    if (!has_key)
        make_rule_key(packet, policy, number);
    count_for_key(packet, key_at(packet, number), tally, packets, blocked);
}

/*
 * The counters. Each CPU writes only its own. An update of the hash map `sources` costs more than
 * all the rest of a drop, so it is paced, and past that pace counts wait in the cache.
 */
#pragma once

#include "cache.h"

#define FLUSH_BURST       4096
#define NEW_COUNTER_BURST 16384

XL_INLINE void add_packet(struct xl_count *count, const struct packet *packet)
{
    count->packets += packet->segments;
    count->bytes += packet->ip.bytes;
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

    if (!packet || !cached)
        return 0;
    xl_source_key_of(&key, cached);

    struct xl_source_counters *counters = bpf_map_lookup_elem(&xdplimit_source, &key);
    const bool is_heavy =
        (cached->pending >> tally * XL_TALLY_BITS % 32 & XL_MOST_PENDING) + more > XL_MOST_PENDING;

    if (!counters && (is_heavy || keep_pace(&packet->new_counters_until_us, NEW_COUNTER_BURST,
                                            packet->now_ms))) {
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
                              __u64 refused_ms)
{
    const __u32 shift = tally * XL_TALLY_BITS % 32;

    cached->seen_ms = packet->now_ms;
    cached->refused_ms = refused_ms;
    cached->stamp = packet->stamp;
    if (unlikely((cached->pending >> shift & XL_MOST_PENDING) + packet->segments >
                 XL_MOST_PENDING)) {
        flush(packet, cached, tally, packet->segments);
        return;
    }
    cached->pending += packet->segments << shift;
    if (unlikely(keep_pace(&packet->flushes_until_us, FLUSH_BURST, packet->now_ms)))
        flush(packet, cached, tally, 0);
}

/* Gives the key an entry. Where none can be had, the packet is counted in `sources` at once. */
SUBPROGRAM int count_uncached(struct packet *packet, const struct key *key, enum xl_tally tally,
                              __u64 refused_ms)
{
    if (!packet || !key)
        return 0;

    struct xl_cached *victim = cache_victim(key, packet->now_ms);
    struct xl_cached entry = {key->address, key->name, packet->now_ms, 0, 0, 0};

    if (!victim)
        return flush(packet, &entry, tally, packet->segments);
    if (victim->pending > XL_SEEN_AGAIN)
        flush(packet, victim, tally, 0);
    *victim = entry;
    count_in_cache(packet, victim, tally, refused_ms);
    return 0;
}

/* Counts for a rule whose key has been made, and caches a refusal that lasts. */
XL_INLINE void count_rule(struct packet *packet, const struct xl_policy *policy, __u64 number,
                          enum xl_tally tally, __u64 refused_ms)
{
    /* A built-in rule's slot lies past the end. */
    struct xl_rule_counters *counters = element(&xdplimit_rules, rule_at(policy, number)->slot);

    if (counters)
        add_packet(&counters->passed + bounded(tally, XL_TALLY_OBSERVED + 1), packet);

    const struct key *key = key_at(packet, number);
    struct xl_cached *cached = find_cached(key);

    if (unlikely(!cached)) {
        count_uncached(packet, key, tally, refused_ms);
        return;
    }
    cached->pending |= XL_SEEN_AGAIN;
    count_in_cache(packet, cached, tally, refused_ms);
}

/* The same, for callers that are in no hurry. */
SUBPROGRAM int count_rule_apart(struct packet *packet, const struct xl_policy *policy, __u32 number,
                                enum xl_tally tally)
{
    if (packet && policy)
        count_rule(packet, policy, number, tally, 0);
    return 0;
}

/*
 * Guards on totals and malformed frames are counted for no source. A regular's refusal is not
 * cached, so that it goes on adding to the demand.
 */
XL_INLINE void count_refusal(struct packet *packet, const struct xl_policy *policy)
{
    const enum xl_reason reason = packet->verdict.reason;
    __u64 number = packet->verdict.refuser - 1ULL;

    if (!packet->verdict.refuser) {
        if (reason != XL_REASON_DENY && reason != XL_REASON_BAN)
            return;
        number = reason == XL_REASON_DENY ? XL_RULE_DENY : XL_RULE_HAND_BAN;
    }

    const bool wants_answer =
        !FOR_REQUESTS && reason == XL_REASON_SYN && (packet->ip.traits & OPENS_CONNECTION);
    __u64 refused_ms =
        xl_min(xl_excess(packet->refused_until_ms, packet->now_ms), LONGEST_REFUSAL_MS);

    if (!packet->refused_until_ms && wants_answer && rule_at(policy, number)->limit.amount)
        refused_ms = WANTS_ANSWER;
    else if (!packet->refused_until_ms)
        make_rule_key(packet, policy, number);
    count_rule(packet, policy, number, policy->observe ? XL_TALLY_OBSERVED : XL_TALLY_DROPPED,
               FOR_REQUESTS || (packet->found & IS_REGULAR) ? 0 : refused_ms);
}

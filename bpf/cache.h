/*
 * The stage that repeats a refusal from this CPU's cache. A cached refusal goes stale in one way:
 * its time is up, or the stamp is no longer the one that it was made under.
 */
#pragma once

#include "keys.h"
#include "proofs.h"

/* So short that the stamp cannot come round again meanwhile. */
#define LONGEST_REFUSAL_MS 10000

/* In place of a refusal's length: for this tick, a `verified` rule has only reserved room left. */
#define WANTS_ANSWER 0xffff

/* An entry in use is not given up, or keys that share a line would evict each other in turn. */
#define CACHE_IDLE_MS 1000

/* A key stands in its own line or, if that was in use, in the one beside it. */
XL_INLINE struct xl_cache_line *cache_line(const struct key *key, __u32 beside)
{
    const __u32 lines = setup.geometry.cache_lines;

    return element(&xdplimit_cache, bpf_get_smp_processor_id() * lines +
                                        (((key->hash >> 16) & (lines - 1)) ^ beside));
}

XL_INLINE struct xl_cached *find_in_line(struct xl_cache_line *line, const struct key *key)
{
    if (!line)
        return NULL;

    /* Without a branch, which a flood from many sources would often mispredict. */
    const __u64 difference = (line->way[1].address.high ^ key->address.high) |
                             (line->way[1].address.low ^ key->address.low) |
                             (line->way[1].name ^ key->name);
    struct xl_cached *cached = &line->way[bounded(~(difference | -difference) >> 63, 2)];

    return likely(!((cached->address.high ^ key->address.high) |
                    (cached->address.low ^ key->address.low) | (cached->name ^ key->name)))
               ? cached
               : NULL;
}

/* A request runs where a packet may interrupt it, so it must leave the cache alone. */
XL_INLINE struct xl_cached *find_cached(const struct key *key)
{
    if (FOR_REQUESTS)
        return NULL;
    return find_in_line(cache_line(key, 0), key) ?: find_in_line(cache_line(key, 1), key);
}

/* How readily an entry is given up; 0 for not at all. One packet is all that a forged source
 * leaves. */
XL_INLINE __u32 idleness(const struct xl_cached *cached, __u64 now_ms)
{
    const __u32 idle_ms = cached->name ? (__u32)now_ms - cached->seen_ms : ~0U >> 1;

    return idle_ms >= CACHE_IDLE_MS || !(cached->pending & XL_SEEN_AGAIN) ? idle_ms | 1 : 0;
}

/* The entry that a new key may have, or NULL. */
XL_INLINE struct xl_cached *cache_victim(const struct key *key, __u64 now_ms)
{
    struct xl_cached *victim = NULL;
    __u32 most = 0;

    XL_UNROLL
    for (__u32 place = 0; place < 2 * XL_CACHE_WAYS; place++) {
        struct xl_cache_line *line = cache_line(key, place / XL_CACHE_WAYS);

        if (!line)
            return NULL;

        const __u32 idle = idleness(&line->way[place % XL_CACHE_WAYS], now_ms);

        if (idle > most) {
            most = idle;
            victim = &line->way[place % XL_CACHE_WAYS];
        }
    }
    return FOR_REQUESTS ? NULL : victim;
}

/*
 * The first refusal decides, and other packets may use up an earlier rule at any time. So only the
 * first rule's can be repeated. Nor can one for a destination: the next sender may be a regular.
 */
XL_INLINE bool repeat_refusal(struct packet *packet, const struct xl_policy *policy)
{
    const __u64 rules = packet->verdict.rules & policy->enforcing;

    if (FOR_REQUESTS || !rules || (packet->ip.traits & FOLLOWS_FIRST))
        return true;

    const __u32 number = lowest_bit(rules);

    if (unlikely(rule_at(policy, number)->per_destination))
        return true;

    const struct xl_cached *cached = find_cached(make_rule_key(packet, policy, number));
    const __u32 age_ms = cached ? (__u32)packet->now_ms - cached->seen_ms : 0;

    if (!cached || age_ms >= cached->refused_ms || cached->stamp != packet->stamp)
        return true;
    if (cached->refused_ms != WANTS_ANSWER)
        packet->refused_until_ms = packet->now_ms + cached->refused_ms - age_ms;
    else if (age_ms || has_answered(packet))
        return true;
    packet->was_repeated = true;
    return refuse(packet, XL_REASON_LIMIT, number + 1);
}

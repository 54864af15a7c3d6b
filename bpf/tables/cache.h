/*
 * This CPU's cache of keys: see xdplimit/cache.h. A cached refusal goes stale in one way: its time
 * is up, or the stamp is no longer the one that it was made under.
 */
#pragma once

#include "tables/keys.h"

/* So short that the stamp cannot come round again meanwhile. */
#define LONGEST_REFUSAL_MS 10000

/* An entry in use is not given up, or keys that share a line would evict each other in turn. */
#define CACHE_IDLE_MS 1000

#define CROWD_WEIGHT 32

/* A key stands in its own line or, if that was in use, in the one beside it. */
XL_INLINE struct xl_cache_line *cache_line(const struct packet *packet, const struct key *key,
                                           __u32 beside)
{
    return element(&xdplimit_cache,
                   packet->cpu.first_cache_line +
                       (((key->hash >> 16) & (setup.geometry.cache_lines - 1)) ^ beside));
}

XL_INLINE __u64 difference(const struct xl_cached *cached, const struct key *key)
{
    return (cached->address.high ^ key->address.high) | (cached->address.low ^ key->address.low) |
           (cached->name ^ key->name);
}

XL_INLINE struct xl_cached *find_in_line(struct xl_cache_line *line, const struct key *key)
{
    if (!line)
        return NULL;

    /* Without a branch, which a flood from many sources would often mispredict. */
    const __u64 second = difference(&line->way[1], key);
    struct xl_cached *cached = &line->way[bounded(~(second | -second) >> 63, XL_CACHE_WAYS)];

    return likely(!difference(cached, key)) ? cached : NULL;
}

XL_INLINE struct xl_cached *find_cached(const struct packet *packet, const struct key *key)
{
    return find_in_line(cache_line(packet, key, 0), key)
               ?: find_in_line(cache_line(packet, key, 1), key);
}

/* How readily an entry is given up; 0 for not at all. A forged source leaves only one packet. */
XL_INLINE __u32 idleness(const struct xl_cached *cached, __u64 now_ms)
{
    const __u32 idle_ms = cached->name ? (__u32)now_ms - cached->seen_ms : ~0U >> 1;

    return idle_ms >= CACHE_IDLE_MS || !(cached->pending & XL_SEEN_AGAIN) ? idle_ms | 1 : 0;
}

/* The entry that a new key may have, or NULL. */
XL_INLINE struct xl_cached *cache_victim(const struct packet *packet, const struct key *key)
{
    struct xl_cached *victim = NULL;
    __u32 most = 0;

    XL_UNROLL
    for (__u32 place = 0; place < 2 * XL_CACHE_WAYS; place++) {
        struct xl_cache_line *line = cache_line(packet, key, place / XL_CACHE_WAYS);

        if (!line)
            return NULL;

        const __u32 idle = idleness(&line->way[place % XL_CACHE_WAYS], packet->now_ms);

        if (idle > most) {
            most = idle;
            victim = &line->way[place % XL_CACHE_WAYS];
        }
    }
    return victim;
}

/* The refusal that the cache has for a key, as in xl_entry.blocked_until_ms. */
XL_INLINE __u64 cached_refusal(const struct packet *packet, const struct key *key)
{
    const struct xl_cached *cached = find_cached(packet, key);

    if (!cached || cached->stamp != packet->stamp)
        return 0;

    const __u64 seen_ms = packet->now_ms - ((__u32)packet->now_ms - cached->seen_ms);

    return (seen_ms + cached->refusal % XL_ONLY_RESERVED) | XL_NOTED |
           cached->refusal / XL_ONLY_RESERVED * XL_RESERVED;
}

/* A regular that gets in leaves a refusal of strangers as it is, for the rest of the tick. */
XL_INLINE void renew_cached(struct xl_cached *cached, const struct packet *packet, __u64 blocked)
{
    if (blocked) {
        cached->refusal =
            xl_min(xl_excess(blocked % XL_NOTED, packet->now_ms), LONGEST_REFUSAL_MS) |
            blocked / XL_RESERVED * XL_ONLY_RESERVED;
        cached->stamp = packet->stamp;
    } else if (cached->seen_ms != (__u32)packet->now_ms) {
        cached->refusal = 0;
    }
    cached->seen_ms = packet->now_ms;
}

/*
 * Sets for how many packets this one counts, unless that is done. Returns whether its source is not
 * among the last few on this CPU. Counting such a source costs a cache miss, so past their
 * allowance one packet in CROWD_WEIGHT is counted for them all.
 */
XL_INLINE bool weigh_packet(struct packet *packet)
{
    if (packet->found & IS_WEIGHED)
        return false;

    __u16 *recent = &packet->cpu.recent_sources[(packet->source_hash >> 16) % RECENT_SOURCES];
    const bool is_new = *recent != (__u16)packet->source_hash;

    *recent = packet->source_hash;
    packet->found |= IS_WEIGHED;
    packet->weight = 1;
    if (is_new && !take_allowance(packet, COUNT_NEW_SOURCE))
        packet->weight = draw_lot(packet, CERTAIN / CROWD_WEIGHT) * CROWD_WEIGHT;
    return is_new;
}

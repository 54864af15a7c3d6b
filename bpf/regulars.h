/* Who is a regular, and what regulars have asked of a budget: see xdplimit/regulars.h. */
#pragma once

#include "keys.h"
#include "proofs.h"

/* A budget still counts as short for this long after its room has returned. */
#define SHORTAGE_TAIL_MS 2000

XL_INLINE __u32 seniority_time(const struct packet *packet)
{
    return xl_seniority_time(packet->now_ms);
}

XL_INLINE struct xl_seniority_bucket *seniority_bucket(__u64 hash)
{
    return element(&xdplimit_seniority, xl_scale(hash, setup.geometry.seniority_buckets));
}

XL_INLINE union xl_seniority *find_seniority(const struct packet *packet, __u64 hash)
{
    struct xl_seniority_bucket *bucket = seniority_bucket(hash);

    XL_UNROLL
    for (__u32 way = 0; way < XL_SENIORITY_WAYS; way++)
        if (bucket && bucket->way[way].fingerprint == hash % XL_SENIORITY_FINGERPRINTS)
            return xl_seniority_idle(bucket->way[way], seniority_time(packet)) <
                           XL_SENIORITY_LIFETIME
                       ? &bucket->way[way]
                       : NULL;
    return NULL;
}

/*
 * For an admitted packet. During a shortage a source stays as old as it was. A SYN adds nothing, or
 * a flood that keeps to its sources would grow out of the syn guard; its handshake proves more.
 */
SUBPROGRAM int note_sender(const struct packet *packet)
{
    if (!packet || (packet->ip.traits & OPENS_CONNECTION))
        return 0;

    const __u64 hash = filter_hash(packet);
    const __u32 now = seniority_time(packet);
    const bool is_short = packet->found & MEETS_SHORTAGE;
    struct xl_seniority_bucket *bucket = seniority_bucket(hash);
    union xl_seniority *place = find_seniority(packet, hash);
    union xl_seniority seniority = {.fingerprint = hash, .last = now};

    if (place) {
        const __u32 idle = xl_seniority_idle(*place, now);

        if (place->age >= XL_SENIOR_AGE ? idle < XL_SENIORITY_RENEWAL : !idle || is_short)
            return 0;
        seniority.age = xl_min(place->age + xl_min(idle, XL_LONGEST_STEP), XL_SENIOR_AGE);
    } else if (bucket && !is_short) {
        place = &bucket->way[bounded(xl_seniority_victim(bucket, hash, now), XL_SENIORITY_WAYS)];
    }
    if (place)
        WRITE_ONCE(place->word, seniority.word);
    /* So that the syn guard knows all regulars from one table. */
    if (!FOR_REQUESTS && seniority.age >= XL_SENIOR_AGE)
        put_proof(packet, senior_hash(packet),
                  XL_SENIORITY_LIFETIME >> (XL_FLOW_TIME_SHIFT - XL_SENIORITY_SHIFT));
    return 0;
}

/* Every request took a handshake, so that sets none apart. */
XL_INLINE bool is_regular(struct packet *packet)
{
    if ((packet->found & (IN_TIER | IS_CONNECTED)) ||
        (packet->ip.traits & (IS_REPLY | HAS_API_KEY)))
        return true;

    const union xl_seniority *seniority = find_seniority(packet, filter_hash(packet));

    return (seniority && seniority->age >= XL_SENIOR_AGE) || (!FOR_REQUESTS && is_proven(packet));
}

/* Destinations share places. NULL if this one's is another's, or is free and not to be taken. */
XL_INLINE struct xl_demand *find_demand(const struct packet *packet, const struct xl_rule *rule,
                                        const struct key *key, bool takes)
{
    const __u32 owner = rule->per_total ? rule->ledger_id : (__u32)key->hash | 1;
    struct xl_demand *demand =
        element(&xdplimit_demand,
                rule->per_total ? rule->slot
                                : XL_RULE_SLOTS + xl_scale(key->hash, XL_DEMANDS - XL_RULE_SLOTS));

    if (!demand || likely(demand->owner == owner))
        return demand;
    if (!takes || (!rule->per_total && (xl_has_regulars(demand, packet->now_ms) ||
                                        demand->short_until_ms > packet->now_ms)))
        return NULL;
    demand->packets = 0;
    demand->short_until_ms = 0;
    demand->owner = owner;
    return demand;
}

/* For a refusal by a budget that many share. */
SUBPROGRAM int note_shortage(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    struct xl_demand *demand = packet && policy ? find_demand(packet, rule_at(policy, number),
                                                              key_at(packet, number), true)
                                                : NULL;

    if (!packet || !demand)
        return 0;

    const __u64 until_ms = xl_max(packet->refused_until_ms, packet->now_ms) + SHORTAGE_TAIL_MS;

    if (demand->short_until_ms + SHORTAGE_TAIL_MS / 2 < until_ms)
        WRITE_ONCE(demand->short_until_ms, until_ms);
    return 0;
}

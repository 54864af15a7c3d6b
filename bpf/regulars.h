/* Who is a regular, and what regulars have asked of a budget: see xdplimit/regulars.h. */
#pragma once

#include "keys.h"
#include "proofs.h"

XL_INLINE __u32 seniority_time(const struct packet *packet)
{
    return xl_seniority_time(packet->now_ms);
}

XL_INLINE struct xl_seniority_bucket *seniority_bucket(__u64 hash)
{
    return element(&xdplimit_seniority, xl_scale(hash, setup.geometry.seniority_buckets));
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
    struct xl_seniority_bucket *bucket = seniority_bucket(hash);

    /* So that the syn guard knows all regulars from one table. */
    if (bucket &&
        xl_seniority_note(bucket, hash, seniority_time(packet), packet->found & MEETS_SHORTAGE))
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

    const __u64 hash = filter_hash(packet);
    struct xl_seniority_bucket *bucket = seniority_bucket(hash);

    return (bucket && xl_is_senior(bucket, hash, seniority_time(packet))) || is_proven(packet);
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
    xl_demand_take(demand, owner);
    return demand;
}

/* For a refusal by a budget that many share. */
SUBPROGRAM int note_shortage(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    struct xl_demand *demand = packet && policy ? find_demand(packet, rule_at(policy, number),
                                                              key_at(packet, number), true)
                                                : NULL;

    if (packet && demand)
        xl_demand_note_shortage(demand, xl_max(packet->refused_until_ms, packet->now_ms));
    return 0;
}

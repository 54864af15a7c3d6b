/* Who is a regular, and what regulars have asked of a budget: see xdplimit/regulars.h. */
#pragma once

#include "lib/clock.h"
#include "tables/hints.h"
#include "tables/keys.h"

/* A proof is written again when this many flow times of it are gone. */
#define PROOF_RENEWAL 4

XL_INLINE __u32 bucket_of_source(const struct packet *packet)
{
    return xl_scale(packet->source_hash, setup.geometry.regular_buckets);
}

/* In the tables of proofs, of tickets or of customers, which are alike. */
XL_INLINE struct xl_flow_bucket *bucket_in(void *table, __u64 hash)
{
    return element(table, xl_scale(hash, setup.geometry.regular_buckets));
}

XL_INLINE union xl_flow *find_in(void *table, const struct packet *packet, __u64 hash)
{
    struct xl_flow_bucket *bucket = bucket_in(table, hash);

    return bucket ? xl_flow_find(bucket, hash, flow_time(packet)) : NULL;
}

/* For a source that has completed a handshake or answered a challenge. */
SUBPROGRAM int prove_source(const struct packet *packet)
{
    NOT_NULL(packet);

    struct xl_flow_bucket *bucket = bucket_in(&xdplimit_proofs, packet->source_hash);
    const union xl_flow proof = {.fingerprint = packet->source_hash,
                                 .end = flow_time(packet) + XL_FLOW_PROVEN};

    if (bucket && !xl_flow_find(bucket, proof.fingerprint, proof.end - PROOF_RENEWAL))
        xl_flow_put(bucket, proof);
    give_hint(&xdplimit_regular_hints, bucket_of_source(packet), packet->source_hash);
    return 0;
}

XL_INLINE __u32 seniority_time(const struct packet *packet)
{
    return xl_seniority_time(packet->now_ms);
}

XL_INLINE struct xl_seniority_bucket *seniority_bucket(const struct packet *packet)
{
    return element(&xdplimit_seniority, bucket_of_source(packet));
}

/* Destinations share places. */
XL_INLINE struct xl_demand *demand_place(const struct xl_rule *rule, const struct key *key)
{
    return element(&xdplimit_demand,
                   rule->per_total
                       ? rule->slot
                       : XL_RULE_SLOTS + xl_scale(key->hash, XL_DEMANDS - XL_RULE_SLOTS));
}

XL_INLINE __u32 demand_owner(const struct xl_rule *rule, const struct key *key)
{
    return rule->per_total ? rule->ledger_id : (__u32)key->hash | 1;
}

XL_INLINE struct xl_demand *find_demand(const struct xl_rule *rule, const struct key *key)
{
    struct xl_demand *demand = demand_place(rule, key);

    return demand && demand->owner == demand_owner(rule, key) ? demand : NULL;
}

/* NULL while another destination needs the place. */
XL_INLINE struct xl_demand *claim_demand(const struct packet *packet, const struct xl_rule *rule,
                                         const struct key *key)
{
    struct xl_demand *demand = demand_place(rule, key);

    if (!demand || likely(demand->owner == demand_owner(rule, key)))
        return demand;
    if (!rule->per_total &&
        (xl_has_regulars(demand, packet->now_ms) || demand->short_until_ms > packet->now_ms))
        return NULL;
    xl_demand_take(demand, demand_owner(rule, key));
    return demand;
}

/* For a refusal by a budget that many share. */
XL_INLINE void note_shortage(const struct packet *packet, const struct xl_rule *rule,
                             const struct key *key)
{
    struct xl_demand *demand = claim_demand(packet, rule, key);

    if (demand)
        xl_demand_note_shortage(demand, key->blocked % XL_NOTED);
}

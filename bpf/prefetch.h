/*
 * Under many sources each table costs a cache miss, and one after another they cost more than all
 * else. Misses overlap only if their loads stand within a few dozen instructions, so this stage
 * works out where the later ones will read, and then reads there. No verdict depends on it.
 */
#pragma once

#include "cache.h"
#include "regulars.h"
#include "table.h"

#define PREFETCHED_RULES 4

struct key_lines {
    const void *cached[2];
    const void *tags[2];
};

/* Totals and limits of 0 have no tags. Set 0 stands in for them, and is soon in the cache. */
XL_INLINE struct key_lines lines_of(struct packet *packet, const struct xl_policy *policy,
                                    __u32 number)
{
    const struct key *key = make_rule_key(packet, policy, number);
    const struct xl_place place = place_of(key);
    const struct xl_rule *rule = rule_at(policy, number);
    const __u32 mask = (rule->per_total | (policy->closed >> number & 1)) - 1U;

    return (struct key_lines){
        /* Under a flood most keys are not cached, which takes both lines to tell. */
        {cache_line(key, 0), cache_line(key, !!packet->last_refuser)},
        {SET_ELEMENT(tags, place.set[0] & mask), SET_ELEMENT(tags, place.set[1] & mask)},
    };
}

SUBPROGRAM int prefetch_lines(struct packet *packet, const struct xl_policy *policy, __u64 rules)
{
    struct key_lines lines[PREFETCHED_RULES] = {};
    const void *seniority = NULL, *proofs = NULL, *flows = NULL;

    if (!packet || !policy)
        return 0;
    if (rules & policy->pooled) {
        seniority = seniority_bucket(filter_hash(packet));
        proofs = proof_line(packet);
    }
    if (packet->last_refuser) {
        const __u64 refuser = 1ULL << (packet->last_refuser - 1) % XL_MAX_RULES;

        /* No later rule is asked, and an earlier total is in the cache and not counted. */
        rules &= ((refuser - 1) & ~policy->pooled) | refuser;
    } else if (packet->ip.protocol == IPPROTO_UDP) {
        flows = flow_bucket(incoming_hash(&packet->ip), XL_FLOW_INBOUND);
    }
    XL_UNROLL
    for (__u32 i = 0; i < PREFETCHED_RULES; i++, rules &= rules - 1)
        if (rules)
            lines[i] = lines_of(packet, policy, lowest_bit(rules));
    prefetch(seniority);
    prefetch(proofs);
    prefetch(flows);
    XL_UNROLL
    for (__u32 i = 0; i < PREFETCHED_RULES; i++) {
        prefetch(lines[i].cached[0]);
        prefetch(lines[i].cached[1]);
        prefetch(lines[i].tags[0]);
        prefetch(lines[i].tags[1]);
    }
    return 0;
}

/*
 * A packet is likely to fare as the last one did. So this would be wasted on the last one's source,
 * and after a refusal that the cache has repeated.
 */
XL_INLINE bool prefetch_for_rules(struct packet *packet, const struct xl_policy *policy)
{
    const __u64 rules = packet->verdict.rules & policy->enforcing;

    if (FOR_REQUESTS || !rules)
        return true;
    if (packet->last_source != packet->source.high && !packet->was_repeated)
        prefetch_lines(packet, policy, rules);
    packet->last_source = packet->source.high;
    packet->last_refuser = 0;
    packet->was_repeated = false;
    return true;
}

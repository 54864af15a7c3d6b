/*
 * Under many sources each table costs a cache miss, and one after another they cost more than all
 * else. Misses overlap only if their loads stand within a few dozen instructions, so this stage
 * works out where the later ones will read, and then reads there. No verdict depends on it.
 */
#pragma once

#include "tables/cache.h"
#include "tables/flows.h"
#include "tables/leases.h"
#include "tables/regulars.h"

#define KEY_LINES 5

/* Sets fill from their first slot, so while few sources send, a key is in one of the first two. */
XL_INLINE bool find_lines(const void *lines[KEY_LINES], struct packet *packet,
                          const struct xl_policy *policy, __u64 rules)
{
    const struct key *key = make_rule_key(packet, policy, lowest_bit(rules));
    const __u32 slot = place_of(key).set[0] * XL_SET_SLOTS;
    const struct group_lock *group = lock_at(slot);

    return group && (lines[0] = &group->claims) &&
           (lines[1] = element(&xdplimit_tags, slot / XL_SET_SLOTS)) &&
           (lines[2] = element(&xdplimit_ledger, xl_entry_index(slot, LEDGER_SETS))) &&
           (lines[3] = element(&xdplimit_ledger, xl_entry_index(slot + 1, LEDGER_SETS))) &&
           (lines[4] = packet->weight ? cache_line(packet, key, 0) : lines[1]);
}

/* For the first two rules that have keys. */
SUBPROGRAM int read_lines(struct packet *packet, const struct xl_policy *policy)
{
    NOT_NULL(packet && policy);

    const __u64 rules = packet->verdict.rules & policy->budgeted & ~policy->plain_totals;
    const __u64 others = rules & (rules - 1);
    const __u32 bucket = bucket_of_flow(incoming_hash(&packet->ip), XL_FLOW_INBOUND);
    const void *flows = element(&xdplimit_flows, bucket);
    const void *hints = element(&xdplimit_flow_hints, bucket / XL_HINTED_BUCKETS);
    const void *seniors = seniority_bucket(packet), *lines[2 * KEY_LINES] = {};

    NOT_NULL(flows && hints && seniors);
    NOT_NULL(!rules || find_lines(lines, packet, policy, rules));
    NOT_NULL(!others || find_lines(lines + KEY_LINES, packet, policy, others));
    if (packet->ip.traits & MAY_BE_REPLY) {
        prefetch(flows);
        prefetch(hints);
    }
    prefetch(packet->verdict.rules & policy->pooled ? seniors : NULL);
    XL_UNROLL
    for (__u32 i = 0; i < 2 * KEY_LINES; i++)
        prefetch(lines[i]);
    return 0;
}

/* In a tick with drops most packets never reach the ledger, so find_budgets() does it instead. */
XL_INLINE bool read_ahead(struct packet *packet, const struct xl_policy *policy)
{
    if (!packet->cpu.last_cause && (packet->verdict.rules & policy->enforcing) &&
        weigh_packet(packet))
        read_lines(packet, policy);
    return true;
}

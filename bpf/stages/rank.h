/* The stage that tells regulars from strangers, and what makes a sender one. */
#pragma once

#include "tables/regulars.h"
#include "tables/tickets.h"

XL_INLINE bool is_regular(const struct packet *packet)
{
    return (packet->found & (IN_TIER | IS_CONNECTED | IS_PROVEN | IS_SENIOR)) ||
           (packet->ip.traits & IS_REPLY);
}

/* For a source that has a hint. Seniority can be forged, so it is no proof. */
SUBPROGRAM int look_up_source(struct packet *packet)
{
    NOT_NULL(packet);

    const __u32 bucket = bucket_of_source(packet);
    struct xl_flow_bucket *proofs = bucket_in(&xdplimit_proofs, packet->source_hash);
    struct xl_seniority_bucket *seniors = seniority_bucket(packet);

    NOT_NULL(proofs && seniors);
    prefetch(seniors);
    if (xl_flow_find(proofs, packet->source_hash, flow_time(packet))) {
        packet->found |= IS_PROVEN;
        if ((packet->ip.traits & OPENS_CONNECTION) &&
            find_in(&xdplimit_tickets, packet, ticket_hash(packet, packet->ip.sequence)))
            packet->found |= HAS_ANSWERED;
    } else if (xl_is_senior(seniors, packet->source_hash, seniority_time(packet))) {
        packet->found |= IS_SENIOR;
    } else {
        REVIEW_HINT(&xdplimit_regular_hints, bucket, packet->source_hash,
                    xl_hints_of_flows(proofs, bucket, packet->now_ms) |
                        xl_hints_of_seniors(seniors, bucket, packet->now_ms));
    }
    return 0;
}

/* Sets which rules keep a reserve from the packet. A stranger costs one read of a small table. */
XL_INLINE bool rank_source(struct packet *packet, const struct xl_policy *policy)
{
    const __u64 rules = packet->verdict.rules;
    const __u32 traits = packet->ip.traits;

    if (!(rules & (policy->pooled | policy->verified)) && !(traits & OPENS_CONNECTION))
        return true;
    if (!(packet->found & IS_CONNECTED) &&
        unlikely(is_hinted(&xdplimit_regular_hints, bucket_of_source(packet), packet->source_hash)))
        look_up_source(packet);
    packet->reserving = rules & (policy->pooled | policy->verified);
    if (unlikely(is_regular(packet)))
        packet->reserving = packet->found & HAS_ANSWERED ? 0 : rules & policy->verified;
    if (unlikely(traits & FOLLOWS_FIRST))
        packet->reserving = 0;
    return true;
}

/* Whether a budget that keeps a reserve for regulars from it has refused of late. */
SUBPROGRAM bool meets_shortage(const struct packet *packet, const struct xl_policy *policy)
{
    NOT_NULL(packet && policy);
    FOR_EACH_BIT(number, packet->reserving & policy->pooled) {
        const struct xl_demand *demand = find_demand(&policy->rules[number], &packet->keys[number]);

        if (demand && demand->short_until_ms > packet->now_ms)
            return true;
    }
    return false;
}

SUBPROGRAM int age_sender(const struct packet *packet, const struct xl_policy *policy)
{
    struct xl_seniority_bucket *seniors = packet ? seniority_bucket(packet) : NULL;

    if (packet && seniors &&
        xl_seniority_note(seniors, packet->source_hash, seniority_time(packet),
                          meets_shortage(packet, policy)))
        give_hint(&xdplimit_regular_hints, bucket_of_source(packet), packet->source_hash);
    return 0;
}

/*
 * For an admitted packet. A SYN adds nothing, or a flood that keeps to its sources would grow out
 * of the syn guard; its handshake proves more.
 */
XL_INLINE void note_sender(const struct packet *packet, const struct xl_policy *policy)
{
    struct xl_seniority_bucket *seniors = seniority_bucket(packet);

    if (!seniors || (packet->ip.traits & OPENS_CONNECTION))
        return;

    const union xl_seniority *seniority =
        xl_seniority_find(seniors, packet->source_hash, seniority_time(packet));

    if (!seniority || !xl_seniority_is_fresh(*seniority, seniority_time(packet)))
        age_sender(packet, policy);
}

/*
 * The stage that holds a key to its `open` rules. A SYN may be forged, so it takes no place: it is
 * only refused while there is none. The packet that completes the handshake takes one, or else is
 * refused in its turn.
 */
#pragma once

#include "stages/open_connections.h"

SUBPROGRAM bool is_full(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    NOT_NULL(packet && policy);

    const struct xl_rule *rule = rule_at(policy, number);
    const union xl_open_word *count = open_word(
        find_word(count_hash(rule, make_rule_key(packet, policy, number)), XL_OPEN_COUNTS));

    return (count ? count->value : 0) >= rule->limit.amount;
}

SUBPROGRAM __u64 read_counts(struct packet *packet, const struct xl_policy *policy, __u64 rules)
{
    __u64 full = 0;

    NOT_NULL(packet && policy);
    FOR_EACH_BIT(number, rules)
        full |= (__u64)is_full(packet, policy, number) << number;
    return full;
}

/* Before a SYN is refused, all that may have ended unseen is looked for. */
XL_INLINE __u64 find_full_caps(struct hook_context *context, struct packet *packet,
                               const struct xl_policy *policy, __u64 rules)
{
    sweep_connections(context, packet, 1);
    if (likely(!read_counts(packet, policy, rules)))
        return 0;
    review_resets(context, packet);
    sweep_connections(context, packet, XL_REVIEW_BATCH);
    return read_counts(packet, policy, rules);
}

XL_INLINE bool refuse_by_cap(struct packet *packet, __u32 refuser)
{
    packet->found |= LACKS_ROOM | FINDS_NO_PLACE;
    return refuse(packet, XL_REASON_LIMIT, refuser);
}

/* For a packet that completes a handshake. */
XL_INLINE bool admit_connection(struct packet *packet, const struct xl_policy *policy)
{
    const __u32 refuser = take_places(packet, policy, policy->observe ? 0 : policy->enforcing);

    return !refuser || refuse_by_cap(packet, refuser);
}

XL_INLINE bool check_caps(struct hook_context *context, struct packet *packet,
                          const struct xl_policy *policy)
{
    const __u64 caps = packet->verdict.rules & policy->open & policy->enforcing;
    const __u64 full = caps ? find_full_caps(context, packet, policy, caps) : 0;

    return likely(!full) || refuse_by_cap(packet, lowest_bit(full) + 1);
}

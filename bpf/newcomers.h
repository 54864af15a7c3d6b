/*
 * The newcomers guard bounds how fast unknown sources enter the ledger. Past its rate, a source
 * must send twice, which forged sources seldom do. A destination that newcomers crowd must leave
 * some of the guard's room, so that a flood at one guest costs the others no client.
 */
#pragma once

#include "ledger.h"
#include "proofs.h"

#define CROWDS 1024

/* For each destination, the time until which its newcomers have used up its share. */
MAP(xdplimit_crowds, ARRAY, 0, __u32, __u64, CROWDS);

XL_INLINE __u64 *crowd_of(const struct packet *packet)
{
    const struct xl_address *destination = &packet->ip.destination;

    return element(&xdplimit_crowds,
                   xl_scale(hash_of(destination->high, destination->low, 0), CROWDS));
}

/* Whether it is ahead of its share by so many times the guard's reserve. */
XL_INLINE bool is_ahead(const __u64 *crowd, const struct packet *packet,
                        const struct xl_policy *policy, __u64 reserves)
{
    return *crowd >=
           packet->now_ms * 1000 + reserves * policy->newcomers_reserve * policy->newcomers_step_us;
}

XL_INLINE __u64 terms_for(const __u64 *crowd, const struct packet *packet,
                          const struct xl_policy *policy)
{
    return is_ahead(crowd, packet, policy, 1) ? RESERVING : 0;
}

/* In a flood this writes only at the rate of the share. */
XL_INLINE void join_crowd(__u64 *crowd, const struct packet *packet, const struct xl_policy *policy)
{
    if (!is_ahead(crowd, packet, policy, 2))
        WRITE_ONCE(*crowd, xl_max(*crowd, packet->now_ms * 1000) + policy->newcomers_step_us);
}

XL_INLINE bool is_turned_away(struct packet *packet)
{
    return !(packet->ip.traits & (IS_REPLY | FOLLOWS_FIRST)) && !(packet->found & IS_CONNECTED) &&
           is_first_sighting(packet, filter_hash(packet)) &&
           !((packet->ip.traits & OPENS_CONNECTION) && is_proven(packet));
}

/* While the guard has no room, a forged source ends here, with one cache line read. */
XL_INLINE bool guard_newcomers(struct packet *packet, const struct xl_policy *policy)
{
    const __u64 rules = packet->verdict.rules;

    if (FOR_REQUESTS || !is_exhausted(packet, policy, XL_RULE_NEWCOMERS, RESERVING) ||
        !guard_is_on(policy, XL_GUARD_NEWCOMERS) || !(rules & policy->per_source) ||
        (rules & policy->closed))
        return true;

    __u64 *crowd = crowd_of(packet);

    if (!crowd ||
        !is_exhausted(packet, policy, XL_RULE_NEWCOMERS, terms_for(crowd, packet, policy)) ||
        !is_turned_away(packet))
        return true;
    join_crowd(crowd, packet, policy);
    return refuse(packet, XL_REASON_NEWCOMERS, 0);
}

/*
 * Whether a packet may have `keys` new entries. Until it is nearly spent the burst pays for each,
 * or under several rules it would fill the whole table; the rate goes by sources.
 */
SUBPROGRAM bool admit_newcomer(struct packet *packet, const struct xl_policy *policy, __u32 keys)
{
    const struct xl_entry *total = entry_at(XL_BUILTIN_SLOT(XL_RULE_NEWCOMERS));

    /* A request took a handshake, so its source is no forgery. */
    if (FOR_REQUESTS || !packet || !policy || !total || !guard_is_on(policy, XL_GUARD_NEWCOMERS))
        return true;

    const struct xl_limit *limit = &policy->rules[XL_RULE_NEWCOMERS].limit;
    const __u64 burst = limit->capacity - policy->newcomers_reserve;
    const bool is_in_burst = packet->now_ms > (__u64)total->usage.at_ms + limit->period_ms ||
                             total->usage.spent + keys < burst - burst / 16;
    __u64 *crowd = crowd_of(packet);

    if (!crowd)
        return true;
    join_crowd(crowd, packet, policy);
    packet->keys[XL_RULE_NEWCOMERS].reserve = policy->newcomers_reserve;
    return take_tokens(packet, policy, XL_RULE_NEWCOMERS,
                       (is_in_burst ? keys : 1) | terms_for(crowd, packet, policy)) ||
           !is_turned_away(packet);
}

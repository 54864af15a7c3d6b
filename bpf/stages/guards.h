/*
 * The guards against forged sources. While one has no room, a screen ends the way of strangers
 * before the ledger is searched. A packet pays them only once no rule is known to refuse it, so
 * that one abuser brings no challenge on the rest.
 *
 * The newcomers guard bounds how fast unknown sources enter the ledger. Past its rate, a source
 * must send twice, which forged sources seldom do. A destination that newcomers crowd must leave
 * some of the guard's room, so that a flood at one guest costs the others no client.
 */
#pragma once

#include "tables/leases.h"

#define CROWDS 1024

/* For each destination, the time until which its newcomers have used up its share. */
MAP(xdplimit_crowds, ARRAY, 0, __u32, __u64, CROWDS);

/* A stray pays at once, or the newcomers guard would keep this one from running out. */
XL_INLINE bool guard_strays(struct packet *packet, const struct xl_policy *policy)
{
    return !(packet->found & IS_STRAY) || !guard_is_on(policy, XL_GUARD_STRAYS) ||
           take_tokens(packet, policy, XL_RULE_STRAYS, segments_of(packet)) ||
           refuse(packet, XL_REASON_STRAYS, 0);
}

XL_INLINE bool is_guarded_syn(const struct packet *packet, const struct xl_policy *policy)
{
    return (packet->ip.traits & OPENS_CONNECTION) && guard_is_on(policy, XL_GUARD_SYN) &&
           !(packet->found & (IN_TIER | IS_PROVEN | IS_SPARED));
}

/*
 * A client whose firewall eats challenges can only send the same SYN again. A forger can do that
 * too, or grow senior, so those two share an allowance.
 */
XL_INLINE bool spare_syn(struct packet *packet, const struct xl_policy *policy)
{
    if (unlikely(was_seen(packet, syn_hash(&packet->ip))))
        packet->found |= IS_RETRANSMITTED;
    if (likely(!(packet->found & (IS_RETRANSMITTED | IS_SENIOR))) ||
        !take_tokens(packet, policy, XL_RULE_RETRANSMISSIONS, 1))
        return refuse(packet, XL_REASON_SYN, 0);
    packet->found |= IS_SPARED;
    return true;
}

XL_INLINE bool screen_syn(struct packet *packet, const struct xl_policy *policy)
{
    return !is_spent(packet, XL_RULE_SYN) || !is_guarded_syn(packet, policy) ||
           (packet->verdict.rules & policy->closed) || spare_syn(packet, policy);
}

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

/* In a flood this writes only at the rate of the share. */
XL_INLINE void join_crowd(__u64 *crowd, const struct packet *packet, const struct xl_policy *policy)
{
    if (!is_ahead(crowd, packet, policy, 2))
        WRITE_ONCE(*crowd, xl_max(*crowd, packet->now_ms * 1000) + policy->newcomers_step_us);
}

/* Returns whether a packet gets past the guard unpaid. If not, its source's next one will. */
XL_INLINE bool let_in_known_source(const struct packet *packet)
{
    if ((packet->ip.traits & (IS_REPLY | FOLLOWS_FIRST)) || (packet->found & IS_CONNECTED))
        return true;
    if (was_seen(packet, packet->source_hash)) {
        note_admitted_source(packet, false);
        return true;
    }
    note_try(packet, packet->source_hash);
    return (packet->ip.traits & OPENS_CONNECTION) && (packet->found & IS_PROVEN);
}

XL_INLINE bool screen_newcomer(struct packet *packet, const struct xl_policy *policy)
{
    const __u64 rules = packet->verdict.rules;

    if (!is_spent(packet, XL_RULE_NEWCOMERS) || !(rules & policy->per_source) ||
        (rules & policy->closed))
        return true;

    __u64 *crowd = crowd_of(packet);

    if (!crowd ||
        (!is_ahead(crowd, packet, policy, 1) &&
         !is_exhausted(packet, policy, XL_RULE_NEWCOMERS, false)) ||
        let_in_known_source(packet))
        return true;
    join_crowd(crowd, packet, policy);
    return refuse(packet, XL_REASON_NEWCOMERS, 0);
}

/*
 * Returns whether a packet may have `keys` new entries. Until it is nearly spent the burst pays for
 * each, or under several rules it would fill the whole table; the rate goes by sources.
 */
SUBPROGRAM bool admit_newcomer(struct packet *packet, const struct xl_policy *policy, __u32 keys)
{
    const struct xl_entry *total = entry_at(XL_BUILTIN_SLOT(XL_RULE_NEWCOMERS));

    if (!packet || !policy || !total || !guard_is_on(policy, XL_GUARD_NEWCOMERS))
        return true;

    const struct xl_limit *limit = &policy->rules[XL_RULE_NEWCOMERS].limit;
    const __u64 burst = limit->capacity - policy->newcomers_reserve;
    const bool is_in_burst = packet->now_ms > (__u64)total->usage.at_ms + limit->period_ms ||
                             total->usage.spent + keys < burst - burst / 16;
    __u64 *crowd = crowd_of(packet);

    if (!crowd)
        return true;
    join_crowd(crowd, packet, policy);
    return take_unreserved_tokens(packet, policy, XL_RULE_NEWCOMERS, is_in_burst ? keys : 1,
                                  is_ahead(crowd, packet, policy, 1) ? policy->newcomers_reserve
                                                                     : 0) ||
           let_in_known_source(packet);
}

SUBPROGRAM bool admit_syn(struct packet *packet, const struct xl_policy *policy)
{
    return !packet || !policy || take_tokens(packet, policy, XL_RULE_SYN, 1) ||
           spare_syn(packet, policy);
}

XL_INLINE bool pay_guards(struct packet *packet, const struct xl_policy *policy)
{
    if (is_guarded_syn(packet, policy) && !admit_syn(packet, policy))
        return false;
    return likely(!packet->new_keys) || admit_newcomer(packet, policy, packet->new_keys) ||
           refuse(packet, XL_REASON_NEWCOMERS, 0);
}

/*
 * The newcomers guard bounds how fast unknown sources enter the ledger. Past its rate, a source
 * must send twice, which forged sources seldom do.
 */
#pragma once

#include "ledger.h"
#include "proofs.h"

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

    if (FOR_REQUESTS || !is_exhausted(packet, policy, XL_RULE_NEWCOMERS) ||
        !guard_is_on(policy, XL_GUARD_NEWCOMERS) || !(rules & policy->per_source) ||
        (rules & policy->closed) || !is_turned_away(packet))
        return true;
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
    const bool is_in_burst = packet->now_ms > (__u64)total->usage.at_ms + limit->period_ms ||
                             total->usage.spent + keys < limit->capacity - limit->capacity / 16;

    return take_tokens(packet, policy, XL_RULE_NEWCOMERS, is_in_burst ? keys : 1) ||
           !is_turned_away(packet);
}

/* The stage that tells TCP packets of no connection, and bounds them. */
#pragma once

#include "connections.h"
#include "ledger.h"

XL_INLINE bool guard_strays(struct hook_context *context, struct packet *packet,
                            const struct xl_policy *policy)
{
    const struct headers *ip = &packet->ip;

    if (FOR_REQUESTS || ip->protocol != IPPROTO_TCP)
        return true;

    /* Every such packet is looked up, as that is how connections are followed. */
    if ((ip->traits & (OPENS_CONNECTION | IS_REPLY | LATER_FRAGMENT)) ||
        follow_connection(context, packet)) {
        packet->verdict.rules &= ~policy->strays;
        return true;
    }
    return !(packet->verdict.rules & policy->enforcing) || !guard_is_on(policy, XL_GUARD_STRAYS) ||
           take_tokens(packet, policy, XL_RULE_STRAYS, packet->segments) ||
           refuse(packet, XL_REASON_STRAYS, 0);
}

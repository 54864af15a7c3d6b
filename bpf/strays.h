/* The stage that bounds TCP packets of no connection. */
#pragma once

#include "ledger.h"

XL_INLINE bool guard_strays(struct packet *packet, const struct xl_policy *policy)
{
    return FOR_REQUESTS || !(packet->found & IS_STRAY) ||
           !(packet->verdict.rules & policy->enforcing) || !guard_is_on(policy, XL_GUARD_STRAYS) ||
           take_tokens(packet, policy, XL_RULE_STRAYS, packet->segments) ||
           refuse(packet, XL_REASON_STRAYS, 0);
}

/* The syn guard bounds the SYNs of sources that are no regulars. */
#pragma once

#include "ledger.h"
#include "proofs.h"

XL_INLINE bool is_guarded_syn(const struct packet *packet, const struct xl_policy *policy)
{
    return !FOR_REQUESTS && (packet->ip.traits & OPENS_CONNECTION) &&
           guard_is_on(policy, XL_GUARD_SYN);
}

/*
 * A client whose firewall eats challenges can only send the same SYN again. A forger can do that
 * too, or grow senior, so those two share an allowance.
 */
XL_INLINE bool is_spared(struct packet *packet, const struct xl_policy *policy)
{
    /* Its miss overlaps that of the proof. */
    if (!(packet->checked & IS_PROVEN))
        prefetch(filter_line(syn_hash(&packet->ip)));
    return ONCE(packet, IS_SPARED,
                (packet->found & IN_TIER) || is_proven(packet) ||
                    ((is_retransmitted(packet) || is_senior(packet)) &&
                     take_tokens(packet, policy, XL_RULE_RETRANSMISSIONS, 1)));
}

/* While the guard has no room, a forged SYN ends here. */
XL_INLINE bool guard_syn(struct packet *packet, const struct xl_policy *policy)
{
    const __u64 rules = packet->verdict.rules;

    return !is_guarded_syn(packet, policy) || !is_exhausted(packet, policy, XL_RULE_SYN, 0) ||
           !(rules & policy->enforcing) || (rules & policy->closed) || is_spared(packet, policy) ||
           refuse(packet, XL_REASON_SYN, 0);
}

/* For a SYN that no rule is known to refuse, so that one abuser brings no challenge on the rest. */
SUBPROGRAM bool admit_syn(struct packet *packet, const struct xl_policy *policy)
{
    return !packet || !policy || (packet->found & IS_SPARED) ||
           take_tokens(packet, policy, XL_RULE_SYN, 1) || is_spared(packet, policy);
}

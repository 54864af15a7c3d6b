/* Which rules a packet matches: one mask for each field, so the number of rules costs nothing. */
#pragma once

#include "lists.h"
#include "packet.h"

/* All but the ports and `otherwise`. Sets `listed` to what allow and deny say. */
XL_INLINE __u64 match_addresses(const struct xl_policy *policy, const struct packet *packet,
                                __u32 *listed)
{
    __u64 rules = policy->by_link[setup.identity.link % XL_MAX_LINKS];

    if (likely(!(packet->traits & PROTOCOL_HIDDEN)))
        rules &= policy->by_protocol[packet->protocol];
    if (!(packet->traits & (OPENS_CONNECTION | PORTS_HIDDEN)))
        rules &= ~policy->connections;
    if (unlikely(policy->has_lists || (rules & policy->with_from))) {
        const struct listing from =
            look_up(policy, &policy->sources[family_of(packet)], &packet->source);

        rules &= (from.rules ^ policy->not_from) | ~policy->with_from;
        *listed = from.listed;
    }
    if (unlikely(rules & policy->with_to)) {
        const struct listing to =
            look_up(policy, &policy->destinations[family_of(packet)], &packet->destination);

        rules &= to.rules | ~policy->with_to;
    }
    return rules;
}

/* Hidden ports match any rule; a packet that has none matches no rule with ports. */
XL_INLINE __u64 match_ports(const struct xl_policy *policy, const struct packet *packet,
                            __u64 rules)
{
    if (unlikely(!(packet->traits & HAS_PORTS)))
        return packet->traits & PORTS_HIDDEN ? rules : rules & ~policy->with_ports;
    if (rules & policy->with_ports)
        rules &= policy->by_port[packet->port];
    if (rules & policy->with_source_ports)
        rules &= policy->by_source_port[packet->source_port];
    return rules;
}

XL_INLINE bool is_claimed(const struct xl_policy *policy, __u64 rules)
{
    return rules & policy->enforcing & ~policy->otherwise;
}

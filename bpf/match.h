/* Which rules a packet matches: one mask for each field, so the number of rules costs nothing. */
#pragma once

#include "lists.h"
#include "packet.h"

/* The verifier of 6.1 forgets the bounds of a narrow value that the compiler put on the stack. */
XL_INLINE __u64 mask_at(const __u64 *masks, __u32 count, __u64 index)
{
    barrier_var(index);
    return masks[index % count];
}

/* All but the ports and `otherwise`. Sets `listed` to what allow and deny say. */
XL_INLINE __u64 match_addresses(const struct xl_policy *policy, const struct packet *packet,
                                __u32 *listed)
{
    __u64 rules = policy->by_link[setup.identity.link % XL_MAX_LINKS];

    if (likely(!(packet->traits & PROTOCOL_HIDDEN)))
        rules &= mask_at(policy->by_protocol, XL_PROTOCOLS, packet->protocol);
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
        rules &= mask_at(policy->by_port, XL_PORTS, packet->port);
    if (rules & policy->with_source_ports)
        rules &= mask_at(policy->by_source_port, XL_PORTS, packet->source_port);
    return rules;
}

/* Whether packets that differ from it only in addresses or source port may fare differently. */
XL_INLINE bool depends_on_ends(const struct xl_policy *policy, const struct packet *packet)
{
    __u64 rules = (policy->with_from | policy->with_to | policy->with_source_ports) &
                  mask_at(policy->by_protocol, XL_PROTOCOLS, packet->protocol);

    if (rules & policy->with_ports)
        rules &= mask_at(policy->by_port, XL_PORTS, packet->port);
    return rules || policy->has_lists;
}

XL_INLINE bool is_claimed(const struct xl_policy *policy, __u64 rules)
{
    return rules & policy->enforcing & ~policy->otherwise;
}

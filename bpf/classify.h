/* The stage that finds the rules that apply: one mask for each field, so their number costs
 * nothing. */
#pragma once

#include "details.h"

XL_INLINE void set_source(struct packet *packet, const struct xl_address *address,
                          enum xl_family family)
{
    packet->source = *address;
    packet->family = family;
    packet->scope = xl_scope_of(family, address->high);
}

/* A client behind NAT64 is its IPv4 address. */
XL_INLINE void set_client(struct packet *packet, const struct xl_policy *policy,
                          const struct xl_address *address, enum xl_family family)
{
    set_source(packet, address, family);
    XL_UNROLL
    for (__u32 i = 0; i < XL_MAX_TRANSLATORS; i++) {
        const struct xl_translator *translator = &policy->translators[i];

        if (family == XL_IPV4 || i >= policy->translator_count)
            return;
        if (unlikely((address->high & translator->mask.high) == translator->prefix.high &&
                     (address->low & translator->mask.low) == translator->prefix.low)) {
            packet->source =
                (struct xl_address){(__u64)xl_embedded_ipv4(address, translator->length) << 32, 0};
            packet->family = XL_IPV4;
            packet->scope = XL_SCOPE_IPV4;
            return;
        }
    }
}

XL_INLINE __u64 match_protocol(const struct headers *ip, const struct xl_policy *policy)
{
    return policy->by_protocol[bounded(ip->protocol, XL_PROTOCOLS)];
}

/* A field that is hidden matches any rule; a packet that has no ports matches no rule with ports.
 */
XL_INLINE __u64 match_headers(const struct headers *ip, const struct xl_policy *policy)
{
    __u64 rules = policy->by_link[setup.identity.link % XL_MAX_LINKS];

    if (likely(!(ip->traits & PROTOCOL_HIDDEN)))
        rules &= match_protocol(ip, policy);
    if (likely(ip->traits & HAS_PORTS)) {
        rules &= match_number(&policy->by_port, ip->port);
        if (rules & policy->with_source_ports)
            rules &= match_number(&policy->by_source_port, ip->source_port);
        if (!(ip->traits & OPENS_CONNECTION))
            rules &= ~policy->connections;
    } else if (!(ip->traits & PORTS_HIDDEN)) {
        rules &= ~(policy->with_ports | policy->connections);
    }
    if (unlikely(rules & policy->with_to))
        rules &= look_up(policy, policy->destinations, ip->family, &ip->destination).rules |
                 ~policy->with_to;
    return rules;
}

SUBPROGRAM __u64 find_ended(const struct packet *packet, const struct xl_policy *policy,
                            __u64 rules)
{
    __u64 ended = 0;

    if (!packet || !policy)
        return 0;
    FOR_EACH_BIT(number, rules)
        ended |= (READ_ONCE(policy->rules[number].end_ms) - packet->now_ms - 1) >> 63 << number;
    return ended;
}

XL_INLINE bool classify(struct hook_context *context, struct packet *packet,
                        const struct xl_policy *policy)
{
    const __u32 traits = packet->ip.traits;
    __u64 rules =
        FOR_REQUESTS ? packet->route_rules & policy->requests : match_headers(&packet->ip, policy);

    if (unlikely(rules & policy->temporary))
        rules &= ~find_ended(packet, policy, rules & policy->temporary);
    /* The syn guard spares tiers. */
    if (policy->has_lists || (rules & policy->need_listing) || (traits & OPENS_CONNECTION)) {
        const struct listing from =
            look_up(policy, policy->sources, packet->family, &packet->source);

        packet->found |= from.listed & XL_LISTED_TIER ? IN_TIER : 0;
        rules &= ((from.rules | (FOR_REQUESTS ? packet->key_rules : 0)) ^ policy->not_from) |
                 ~policy->with_from;
        if (unlikely(from.listed & (XL_LISTED_ALLOW | XL_LISTED_DENY))) {
            if (from.listed & XL_LISTED_ALLOW)
                return allow(packet);
            if (!(rules & policy->details.allows))
                return refuse(packet, XL_REASON_DENY, 0);
            packet->found |= IS_DENIED;
        }
    }

    __u64 unsure = 0;

    if (FOR_REQUESTS && (rules & policy->details.with_exceptions)) {
        rules &= ~rules_excepting(packet, policy);
    } else if (!FOR_REQUESTS && unlikely(rules & policy->with_details)) {
        packet->verdict.rules = rules;
        if (!match_details(context, packet, policy))
            return false;
        rules = packet->verdict.rules;
        unsure = packet->details.unsure;
    }

    __u64 claiming = policy->claiming & ~unsure;

    if (unlikely(traits & (PORTS_HIDDEN | IS_REPLY | FOLLOWS_FIRST))) {
        const __u64 need_ports = policy->with_ports | policy->connections;

        /* A packet that hides its ports must not get out of `otherwise` by that. */
        if (traits & PORTS_HIDDEN)
            claiming &= ~need_ports;
        /* An orphan has matched all that its datagram might. It is charged for what it says it is.
         */
        if (traits & IS_ORPHAN) {
            packet->is_guarded = !!(rules & policy->enforcing & ~policy->connections);
            rules &= ~(need_ports | unsure) & match_protocol(&packet->ip, policy);
            /* It may be of a reply, or of a service. Its guard holds it until its first tells. */
            if (guard_is_on(policy, XL_GUARD_FRAGMENTS))
                rules &= ~policy->for_strangers | policy->closed;
        }
        claiming &= rules;
        /* To a rule with ports or details, a datagram is one packet with the bytes of all its
         * fragments. */
        if (traits & FOLLOWS_FIRST)
            rules &= ~(need_ports | policy->details.of_datagrams) | policy->bytes;
        if (traits & IS_REPLY)
            rules &= policy->replies;
    } else {
        claiming &= rules;
    }
    packet->verdict.rules = claiming ? rules & ~policy->otherwise : rules;
    return true;
}

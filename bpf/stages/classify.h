/* The stage that finds the rules that apply. Each field gives one mask, however many there are. */
#pragma once

#include "stages/details.h"

SUBPROGRAM int translate_source(struct packet *packet, __u64 prefix_length)
{
    if (packet)
        set_source(
            packet,
            &(struct xl_address){(__u64)xl_embedded_ipv4(&packet->source, prefix_length) << 32, 0},
            XL_IPV4);
    return 0;
}

/* A client behind NAT64 is its IPv4 address. */
XL_INLINE void set_client(struct packet *packet, const struct xl_policy *policy,
                          const struct xl_address *address, enum xl_family family)
{
    if (family == XL_IPV4)
        return set_source(packet, &(struct xl_address){address->high, 0}, XL_IPV4);
    set_source(packet, address, XL_IPV6);
    XL_UNROLL
    for (__u32 i = 0; i < XL_MAX_TRANSLATORS; i++) {
        const struct xl_translator *translator = &policy->translators[i];

        if (i >= policy->translator_count)
            return;
        if (unlikely((address->high & translator->mask.high) == translator->prefix.high &&
                     (address->low & translator->mask.low) == translator->prefix.low)) {
            translate_source(packet, translator->length);
            return;
        }
    }
}

/* A hidden field matches any rule. A packet that has no ports matches no rule with ports. */
XL_INLINE __u64 match_headers(struct packet *packet, const struct xl_policy *policy)
{
    const struct headers *ip = &packet->ip;
    __u64 rules = packet->cpu.link_rules;

    if (likely(!(ip->traits & PROTOCOL_HIDDEN)))
        rules &= policy->by_protocol[ip->protocol];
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
        rules &= look_up_rules(packet, policy, policy->destinations, ip->family, &ip->destination) |
                 ~policy->with_to;
    return rules;
}

SUBPROGRAM __u64 find_ended(const struct packet *packet, const struct xl_policy *policy,
                            __u64 rules)
{
    __u64 ended = 0;

    NOT_NULL(packet && policy);
    FOR_EACH_BIT(number, rules)
        ended |= (READ_ONCE(policy->rules[number].end_ms) - packet->now_ms - 1) >> 63 << number;
    return ended;
}

XL_INLINE bool classify(struct hook_context *context, struct packet *packet,
                        const struct xl_policy *policy)
{
    const __u32 traits = packet->ip.traits;
    __u64 rules = match_headers(packet, policy);

    if (unlikely(rules & policy->temporary))
        rules &= ~find_ended(packet, policy, rules & policy->temporary);
    const struct xl_address_table *table = &policy->sources[bounded(packet->family, XL_FAMILIES)];

    /* The syn guard spares tiers. */
    if (unlikely(xl_may_be_listed(table, &packet->source)) &&
        (policy->has_lists || (rules & policy->need_listing) || (traits & OPENS_CONNECTION)) &&
        search_spans(table, policy->bank, &packet->source, &packet->listing)) {
        const __u32 listed = packet->listing.listed;

        packet->found |= listed & XL_LISTED_TIER ? IN_TIER : 0;
        rules &= (packet->listing.rules ^ policy->not_from) | ~policy->with_from;
        if (listed & XL_LISTED_ALLOW)
            return allow(packet);
        if ((listed & XL_LISTED_DENY) && !(rules & policy->details.allows))
            return refuse(packet, XL_REASON_DENY, 0);
        packet->found |= listed & XL_LISTED_DENY ? IS_DENIED : 0;
    } else {
        rules &= policy->not_from | ~policy->with_from;
    }

    __u64 unsure = 0;

    if (unlikely(rules & policy->with_details)) {
        packet->verdict.rules = rules;
        if (!match_details(context, packet, policy))
            return false;
        rules = packet->verdict.rules;
        unsure = packet->details.unsure;
    }

    /* Rules on open connections take nothing from the others' `otherwise`, nor lose to them. */
    __u64 caps = rules & policy->open;

    if (caps & policy->claiming)
        caps &= ~policy->otherwise;
    packet->caps = caps;
    rules &= ~policy->open;

    __u64 claiming = policy->claiming & ~unsure;

    if (unlikely(traits & (PORTS_HIDDEN | IS_REPLY | FOLLOWS_FIRST))) {
        const __u64 need_ports = policy->with_ports | policy->connections;

        /* A packet that hides its ports must not get out of `otherwise` by that. */
        if (traits & PORTS_HIDDEN)
            claiming &= ~need_ports;
        /* An orphan has matched all that its datagram might, and pays for what it says it is. */
        if (traits & IS_ORPHAN) {
            if (rules & policy->enforcing & ~policy->connections)
                packet->found |= IS_GUARDED_ORPHAN;
            rules &= ~(need_ports | unsure) & policy->by_protocol[packet->ip.protocol];
            /*
             * It may be of a reply, or of a service. Its guard holds it until its first tells, so
             * it skips `otherwise` rules on packets, unless their limit is 0.
             */
            if (guard_is_on(policy, XL_GUARD_FRAGMENTS))
                rules &= ~policy->for_strangers | policy->closed;
        }
        claiming &= rules;
        /* To a rule with ports or details, a datagram is one packet with all its bytes. */
        if (traits & FOLLOWS_FIRST)
            rules &= ~(need_ports | policy->details.of_datagrams) | policy->bytes;
        if (traits & IS_REPLY)
            rules &= policy->replies;
    } else {
        claiming &= rules;
    }
    packet->verdict.rules = claiming ? rules & ~policy->otherwise : rules;
    if (traits & OPENS_CONNECTION)
        packet->verdict.rules |= packet->caps;
    return true;
}

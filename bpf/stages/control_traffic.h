/*
 * The stage for the packets without which a host loses its neighbours, its path MTU or its address.
 * They skip bans and rules, and the control guard holds them instead. It has three totals, so that
 * a flood of one kind takes nothing from the others: for what this side has solicited, for what
 * comes from the link, and for the rest.
 */
#pragma once

#include "stages/budgets.h"
#include "stages/classify.h"
#include "tables/flows.h"

enum icmp_type {
    ICMP_UNREACHABLE = 3,
    ICMP_TIME_EXCEEDED = 11,
    ICMP_PARAMETER_PROBLEM = 12,
    ICMP6_FIRST_ERROR = 1,
    ICMP6_LAST_ERROR = 4,
    ICMP6_FIRST_MLD = 130,
    ICMP6_LAST_MLD = 132,
    ICMP6_FIRST_DISCOVERY = 133,
    ICMP6_NEIGHBOUR_SOLICITATION = 135,
    ICMP6_LAST_DISCOVERY = 137,
    ICMP6_MLD2_REPORT = 143,
};

enum dhcp_port {
    DHCP_SERVER = 67,
    DHCP_CLIENT = 68,
    DHCP6_CLIENT = 546,
    DHCP6_SERVER = 547,
};

#define ICMP_HEADER_SIZE 8

XL_INLINE bool is_link_local(const struct headers *ip)
{
    return xl_scope_of(ip->family, ip->source.high) == XL_SCOPE_LINK_LOCAL;
}

/* A packet whose ICMP type is hidden has it as 0. */
XL_INLINE bool is_icmp_error(const struct headers *ip)
{
    const __u8 type = ip->icmp_type;

    if (!is_icmp(ip))
        return false;
    if (ip->family == XL_IPV6)
        return type >= ICMP6_FIRST_ERROR && type <= ICMP6_LAST_ERROR;
    return type == ICMP_UNREACHABLE || type == ICMP_TIME_EXCEEDED || type == ICMP_PARAMETER_PROBLEM;
}

/* Discovery, MLD and IGMP count only with the marks that keep them from crossing a router. */
XL_INLINE bool is_link_control(const struct headers *ip)
{
    const __u8 type = ip->icmp_type;

    if (ip->family == XL_IPV4)
        return ip->protocol == IPPROTO_IGMP && ip->hop_limit == 1;
    if (ip->protocol != IPPROTO_ICMPV6)
        return false;
    if (type >= ICMP6_FIRST_DISCOVERY && type <= ICMP6_LAST_DISCOVERY)
        return ip->hop_limit == 255;
    return ((type >= ICMP6_FIRST_MLD && type <= ICMP6_LAST_MLD) || type == ICMP6_MLD2_REPORT) &&
           ip->hop_limit == 1 && (is_link_local(ip) || !ip->source.high);
}

XL_INLINE bool is_dhcp_reply(const struct headers *ip)
{
    if (unlikely(ip->port == DHCP_CLIENT))
        return ip->family == XL_IPV4 && ip->source_port == DHCP_SERVER;
    return unlikely(ip->port == DHCP6_CLIENT) && ip->family == XL_IPV6 &&
           (ip->source_port == DHCP6_SERVER || is_link_local(ip));
}

/* Requests are broadcast, so their flows go by the transaction. Returns 0 if it shows none. */
XL_INLINE __u64 dhcp_flow_hash(struct hook_context *context, const struct headers *ip)
{
    const __u32 message = ip->transport_offset + UDP_HEADER_SIZE;
    __u32 transaction = 0;

    if (!(ip->family == XL_IPV4 ? load_bytes(context, message + 4, &transaction, 4)
                                : load_bytes(context, message + 1, &transaction, 3)))
        return 0;
    return hash_of(transaction, 0, IPPROTO_UDP);
}

XL_INLINE __u64 neighbour_flow_hash(const struct xl_address *neighbour)
{
    return hash_of(neighbour->high, neighbour->low, IPPROTO_ICMPV6);
}

XL_INLINE bool is_control_traffic(const struct headers *ip)
{
    if (likely(ip->traits & HAS_PORTS))
        return unlikely(is_dhcp_reply(ip)) && ip->protocol == IPPROTO_UDP;
    return is_icmp_error(ip) || is_link_control(ip);
}

/* Reads the packet that an ICMP error quotes. Returns whether it is of a flow of this side's. */
SUBPROGRAM bool read_quote(struct hook_context *context, struct packet *packet)
{
    NOT_NULL(packet);

    const struct headers *ip = &packet->ip;
    struct headers *quoted = &packet->quoted;

    if (HOOK == HOOK_TC)
        bpf_skb_pull_data((void *)context,
                          xl_min(bytes_in_hand(context), ip->transport_offset + 128));
    if (!parse_ip(context, quoted, bounded(ip->transport_offset + ICMP_HEADER_SIZE, MAX_OFFSET),
                  ip->family == XL_IPV4 ? bpf_htons(ETH_P_IP) : bpf_htons(ETH_P_IPV6)))
        return false;

    const __u64 hash = outgoing_hash(quoted);

    return find_flow(packet, hash, XL_FLOW_OUTBOUND) || find_flow(packet, hash, XL_FLOW_INBOUND);
}

/* Returns whether this side has asked for the packet. */
SUBPROGRAM bool renew_solicitation(struct hook_context *context, struct packet *packet)
{
    NOT_NULL(packet);

    const struct headers *ip = &packet->ip;
    const __u64 hash = ip->protocol == IPPROTO_UDP ? dhcp_flow_hash(context, ip)
                                                   : neighbour_flow_hash(&ip->source);
    union xl_flow *flow = find_flow(packet, hash, XL_FLOW_OUTBOUND);

    if (flow)
        renew_flow(flow, packet, XL_PEER);
    return flow || (ip->traits & IS_REPLY);
}

/* A distant sender can make IGMP arrive with a TTL of 1, but not at a group's address. */
XL_INLINE bool comes_from_link(const struct headers *ip)
{
    if (ip->family == XL_IPV4)
        return is_link_control(ip) && IN_MULTICAST(ip->destination.high >> 32);
    return is_link_control(ip) || is_link_local(ip);
}

/* It ends the way of all control traffic. */
XL_INLINE bool guard_control_traffic(struct hook_context *context, struct packet *packet,
                                     const struct xl_policy *policy)
{
    const struct headers *ip = &packet->ip;

    if (!is_control_traffic(ip))
        return true;

    const bool is_touched =
        (packet->verdict.rules & policy->enforcing) || (packet->found & IS_BANNED);
    enum xl_builtin_rule total = XL_RULE_CONTROL_TOTAL, each = XL_RULE_CONTROL;

    exempt(packet);
    if (!is_touched || !guard_is_on(policy, XL_GUARD_CONTROL))
        return false;
    if (is_icmp_error(ip) ? read_quote(context, packet) : renew_solicitation(context, packet)) {
        total = XL_RULE_SOLICITED_TOTAL;
        each = is_link_control(ip) ? XL_RULE_NEIGHBOURS : XL_RULE_SOLICITED;
        /* Anyone can forge a router, so such an error counts for the peer whose flow it names. */
        if (is_icmp_error(ip))
            set_client(packet, policy, &packet->quoted.destination, ip->family);
    } else if (comes_from_link(ip)) {
        total = XL_RULE_NEIGHBOURS_TOTAL;
        each = XL_RULE_NEIGHBOURS;
    }
    apply_guard(packet, policy, total, each);
    return false;
}

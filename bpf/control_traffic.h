/* The packets without which a host loses its neighbours, its path MTU or its address. */
#pragma once

#include "parse.h"

enum icmp_type {
    ICMP_UNREACHABLE = 3,
    ICMP_TIME_EXCEEDED = 11,
    ICMP_PARAMETER_PROBLEM = 12,
    ICMP6_FIRST_ERROR = 1,
    ICMP6_LAST_ERROR = 4,
    ICMP6_FIRST_MLD = 130,
    ICMP6_LAST_MLD = 132,
    ICMP6_FIRST_DISCOVERY = 133,
    ICMP6_LAST_DISCOVERY = 137,
    ICMP6_MLD2_REPORT = 143,
};

enum dhcp_port {
    DHCP_SERVER = 67,
    DHCP_CLIENT = 68,
    DHCP6_CLIENT = 546,
    DHCP6_SERVER = 547,
};

XL_INLINE bool is_from_neighbour(const struct packet *packet)
{
    return packet->family == XL_IPV6 && (packet->hop_limit == 255 || is_link_local(packet));
}

/* Discovery and MLD count only with the marks that keep them from crossing a router. */
XL_INLINE bool is_control_icmp6(const struct packet *packet)
{
    const __u8 type = packet->icmp_type;

    if (type >= ICMP6_FIRST_DISCOVERY && type <= ICMP6_LAST_DISCOVERY)
        return packet->hop_limit == 255;
    if ((type >= ICMP6_FIRST_MLD && type <= ICMP6_LAST_MLD) || type == ICMP6_MLD2_REPORT)
        return packet->hop_limit == 1 && (is_link_local(packet) || !packet->source.high);
    return type >= ICMP6_FIRST_ERROR && type <= ICMP6_LAST_ERROR;
}

/* A packet whose ports or ICMP type are hidden has them as 0, and so is none of these. */
XL_INLINE bool is_control(const struct packet *packet)
{
    if (likely(packet->protocol == IPPROTO_TCP))
        return false;
    if (packet->protocol == IPPROTO_UDP)
        return packet->family == XL_IPV4
                   ? packet->port == DHCP_CLIENT && packet->source_port == DHCP_SERVER
                   : packet->port == DHCP6_CLIENT &&
                         (packet->source_port == DHCP6_SERVER || is_link_local(packet));
    if (packet->family == XL_IPV6)
        return packet->protocol == IPPROTO_ICMPV6 && is_control_icmp6(packet);
    if (packet->protocol == IPPROTO_IGMP)
        return packet->hop_limit == 1;
    return packet->protocol == IPPROTO_ICMP &&
           (packet->icmp_type == ICMP_UNREACHABLE || packet->icmp_type == ICMP_TIME_EXCEEDED ||
            packet->icmp_type == ICMP_PARAMETER_PROBLEM);
}

/* What the kernel's own tables of routes and of sockets say of a packet. */
#pragma once

#include "tables/local.h"

/* The kernel exports no header with these. */
#define AF_INET  2
#define AF_INET6 10

/* Returns whether the host's routes lead the packet on to another. */
XL_INLINE bool look_up_route(struct hook_context *context, struct packet *packet)
{
    const struct headers *ip = &packet->ip;
    struct bpf_fib_lookup *route = &packet->route;

    *route = (struct bpf_fib_lookup){.family = ip->family == XL_IPV4 ? AF_INET : AF_INET6,
                                     .ifindex = context->ingress_ifindex};
    write_ipv6(route->ipv6_src, &ip->source);
    write_ipv6(route->ipv6_dst, &ip->destination);

    const long outcome = bpf_fib_lookup(context, route, sizeof(*route), 0);

    return outcome == BPF_FIB_LKUP_RET_SUCCESS || outcome >= BPF_FIB_LKUP_RET_UNSUPP_LWT;
}

/* Returns whether it is for a guest whose own packets go by another way, or who sends none. */
SUBPROGRAM bool check_one_way(struct hook_context *context, struct packet *packet)
{
    if (!packet || is_own(packet, &packet->ip.destination) ||
        is_marked(address_mark(&packet->ip.destination, XL_LOCAL_FORWARDED), flow_time(packet)))
        return false;

    const __u16 *stations = stations_of(context);

    /* A frame for another station is bridged, if it goes on at all. */
    return setup.probed || (stations && station_of(stations) != interface_of(packet)->station) ||
           look_up_route(context, packet);
}

/* Added to the state of a socket that is bound to a device. */
#define IS_BOUND 32

/* Of the local socket that a TCP packet is for. BPF_TCP_CLOSE if there is none. */
SUBPROGRAM __u32 socket_state(struct hook_context *context, const struct headers *ip)
{
    /* The frames of a private limiter are of no socket. */
    if (!ip || setup.probed)
        return BPF_TCP_CLOSE;

    struct bpf_sock_tuple tuple = {};

    if (ip->family == XL_IPV4) {
        tuple.ipv4.saddr = bpf_htonl(ip->source.high >> 32);
        tuple.ipv4.daddr = bpf_htonl(ip->destination.high >> 32);
        tuple.ipv4.sport = bpf_htons(ip->source_port);
        tuple.ipv4.dport = bpf_htons(ip->port);
    } else {
        write_ipv6(tuple.ipv6.saddr, &ip->source);
        write_ipv6(tuple.ipv6.daddr, &ip->destination);
        tuple.ipv6.sport = bpf_htons(ip->source_port);
        tuple.ipv6.dport = bpf_htons(ip->port);
    }

    struct bpf_sock *socket = bpf_skc_lookup_tcp(
        context, &tuple, ip->family == XL_IPV4 ? sizeof(tuple.ipv4) : sizeof(tuple),
        BPF_F_CURRENT_NETNS, 0);

    if (!socket)
        return BPF_TCP_CLOSE;

    const __u32 state = socket->state | (socket->bound_dev_if ? IS_BOUND : 0);

    bpf_sk_release(socket);
    return state;
}

/* The state alone, while the allowance lasts. */
XL_INLINE __u32 ask_sockets(struct hook_context *context, struct packet *packet, enum chore chore)
{
    return take_allowance(packet, chore) ? socket_state(context, &packet->ip) % IS_BOUND
                                         : BPF_TCP_CLOSE;
}

XL_INLINE bool is_synchronized(__u32 state)
{
    const __u32 unproven = 1 << BPF_TCP_LISTEN | 1 << BPF_TCP_NEW_SYN_RECV | 1 << BPF_TCP_SYN_SENT |
                           1 << BPF_TCP_CLOSE | 1 << BPF_TCP_TIME_WAIT;

    return !(unproven >> state % 32 & 1);
}

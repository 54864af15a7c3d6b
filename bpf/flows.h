/* The stage that tells replies, from the flows that egress.h has learnt: see xdplimit/flow.h. */
#pragma once

#include "local.h"

/* The kernel exports no header with these. */
#define AF_INET  2
#define AF_INET6 10

#define FLOW_PUT_TRIES      2
#define SOCKET_LOOKUP_BURST 256

/* Added to the lifetime of a new flow. */
#define DOUBTFUL (1ULL << 32)

XL_INLINE __u64 incoming_hash(const struct headers *ip)
{
    return xl_flow_hash(&setup.geometry.seed, &ip->source, &ip->destination, ip->source_port,
                        ip->port, ip->protocol);
}

XL_INLINE __u64 outgoing_hash(const struct headers *ip)
{
    return xl_flow_hash(&setup.geometry.seed, &ip->destination, &ip->source, ip->port,
                        ip->source_port, ip->protocol);
}

XL_INLINE struct xl_flow_bucket *flow_bucket(__u64 hash, enum xl_flow_origin origin)
{
    return element(&xdplimit_flows, xl_flow_bucket_of(hash, origin, setup.geometry.flow_buckets));
}

XL_INLINE union xl_flow *find_flow(const struct packet *packet, __u64 hash,
                                   enum xl_flow_origin origin)
{
    struct xl_flow_bucket *bucket = flow_bucket(hash, origin);

    return bucket ? xl_flow_find(bucket, hash, flow_time(packet)) : NULL;
}

XL_INLINE __u16 *port_mark(__u8 protocol, __u16 port)
{
    struct xl_open_ports *ports = element(&xdplimit_ports, 0);

    return ports ? &ports->until[bounded(protocol != IPPROTO_TCP, 2)]
                                [bounded(port >> XL_PORT_BLOCK_SHIFT, XL_PORT_BLOCKS)]
                 : NULL;
}

XL_INLINE void keep_port_open(const struct packet *packet, __u16 port, __u32 end)
{
    __u16 *mark = port_mark(packet->ip.protocol, port);

    if (mark)
        xl_keep_port_open(mark, end, flow_time(packet));
}

/* Adds a flow, or starts it anew. */
SUBPROGRAM int put_flow(const struct packet *packet, __u64 hash, enum xl_flow_origin origin,
                        __u64 lifetime)
{
    struct xl_flow_bucket *bucket = flow_bucket(hash, origin);

    if (!packet || !bucket)
        return 0;

    const union xl_flow flow = {.fingerprint = hash,
                                .is_doubtful = lifetime / DOUBTFUL,
                                .end = flow_time(packet) + (__u32)lifetime};

    XL_UNROLL
    for (__u32 tried = 0; tried < FLOW_PUT_TRIES; tried++)
        if (xl_flow_put(bucket, flow))
            break;
    return 0;
}

XL_INLINE bool is_lasting(union xl_flow flow, const struct packet *packet)
{
    return flow.end > flow_time(packet) + XL_FLOW_BRIEF;
}

XL_INLINE bool is_closed(union xl_flow flow, const struct packet *packet)
{
    return packet->ip.protocol == IPPROTO_TCP && flow.closed_by == XL_BOTH_SIDES &&
           !is_lasting(flow, packet);
}

/* A peer's reset may be a stale or forged one that TCP ignores, so it only casts doubt. */
SUBPROGRAM __u64 after_fin_or_reset(const struct packet *packet, __u64 word, enum xl_flow_side side)
{
    union xl_flow flow = {.word = word};

    if (!packet)
        return word;
    if (!(packet->ip.tcp_flags & TCP_RST))
        flow.closed_by |= side;
    else if (side == XL_THIS_SIDE)
        flow.closed_by = XL_BOTH_SIDES;
    else if (!is_lasting(flow, packet))
        return word;
    flow.is_doubtful = flow.closed_by != XL_BOTH_SIDES;
    flow.end = flow_time(packet) + (flow.is_doubtful ? XL_FLOW_ESTABLISHED : XL_FLOW_BRIEF);
    return flow.word;
}

/* For a packet of the flow from `side`. Returns whether it wrote, which is about once a second. */
XL_INLINE bool renew_flow(union xl_flow *place, const struct packet *packet, enum xl_flow_side side)
{
    const union xl_flow before = {.word = READ_ONCE(place->word)};
    union xl_flow after = before;

    if (packet->ip.protocol != IPPROTO_TCP) {
        after.end = flow_time(packet) + XL_FLOW_BRIEF;
    } else if (unlikely(is_closed(before, packet))) {
        return false;
    } else if (unlikely(packet->ip.tcp_flags & (TCP_FIN | TCP_RST))) {
        after.word = after_fin_or_reset(packet, before.word, side);
    } else {
        after.end = flow_time(packet) + XL_FLOW_ESTABLISHED;
        if (side == XL_THIS_SIDE && !before.closed_by)
            after.is_doubtful = false;
    }
    if (likely(after.word == before.word))
        return false;
    __sync_val_compare_and_swap(&place->word, before.word, after.word);
    return true;
}

XL_INLINE void write_ipv6(__be32 word[4], const struct xl_address *address)
{
    word[0] = bpf_htonl(address->high >> 32);
    word[1] = bpf_htonl((__u32)address->high);
    word[2] = bpf_htonl(address->low >> 32);
    word[3] = bpf_htonl((__u32)address->low);
}

/* Whether the host's routes lead the packet on to another. */
XL_INLINE bool is_routed(struct hook_context *context, struct packet *packet)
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

/* Whether the packet is for a guest whose own packets go by another way, or who sends none. */
SUBPROGRAM bool is_one_way(struct hook_context *context, struct packet *packet)
{
    if (!packet || is_own(packet, &packet->ip.destination) ||
        is_marked(address_mark(&packet->ip.destination, XL_LOCAL_FORWARDED), flow_time(packet)))
        return false;

    const __u16 *stations = stations_of(context);

    /* A frame for another station is bridged, if it goes on at all. */
    return setup.probed || (stations && station_of(stations) != setup.station) ||
           is_routed(context, packet);
}

XL_INLINE bool may_ask_sockets(struct packet *packet, enum socket_lookup purpose)
{
    return !setup.probed && keep_pace(&packet->socket_lookups_until_us[purpose],
                                      SOCKET_LOOKUP_BURST, packet->now_ms);
}

/* Of the local socket that a TCP packet is for. BPF_TCP_CLOSE if there is none. */
SUBPROGRAM __u32 socket_state(struct hook_context *context, const struct headers *ip)
{
    if (!ip)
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

    const __u32 state = socket->state;

    bpf_sk_release(socket);
    return state;
}

XL_INLINE bool is_synchronized(__u32 state)
{
    const __u32 unproven = 1 << BPF_TCP_LISTEN | 1 << BPF_TCP_NEW_SYN_RECV | 1 << BPF_TCP_SYN_SENT |
                           1 << BPF_TCP_CLOSE | 1 << BPF_TCP_TIME_WAIT;

    return !(unproven >> state % 32 & 1);
}

XL_INLINE bool has_flow(const struct headers *ip)
{
    return ip->traits & HAS_PORTS ? ip->protocol == IPPROTO_TCP || ip->protocol == IPPROTO_UDP
                                  : ip->traits & IS_ECHO;
}

XL_INLINE bool is_echo_request(const struct headers *ip)
{
    return (ip->traits & IS_ECHO) &&
           (ip->icmp_type == ICMP_ECHO_REQUEST || ip->icmp_type == ICMP6_ECHO_REQUEST);
}

XL_INLINE bool is_tunnel(const struct headers *ip)
{
    return ip->protocol == IPPROTO_ESP || ip->protocol == IPPROTO_AH ||
           ip->protocol == IPPROTO_GRE || ip->protocol == IPPROTO_IPIP ||
           ip->protocol == IPPROTO_IPV6;
}

/*
 * What a packet and its answer have in common if a NAT stands between the egress program and the
 * wire: the peer's address and port, and a TCP sequence number or else this side's port.
 */
XL_INLINE __u64 trace_hash(const struct headers *ip, const struct xl_address *peer, __u16 peer_port,
                           __u16 local_port, __be32 sequence)
{
    return hash_of(peer->high, peer->low ^ (ip->protocol == IPPROTO_TCP ? sequence : local_port),
                   (__u32)ip->protocol << 16 | peer_port);
}

XL_INLINE bool may_be_translated(const struct packet *packet)
{
    const struct xl_control *control = element(&xdplimit_ctl, 0);

    return control && packet->now_ms < control->translations_end_ms;
}

XL_INLINE void adopt_as_reply(struct packet *packet, __u32 lifetime)
{
    put_flow(packet, incoming_hash(&packet->ip), XL_FLOW_OUTBOUND, lifetime);
    keep_port_open(packet, packet->ip.port, flow_time(packet) + lifetime);
    packet->ip.traits |= IS_REPLY;
}

/* For a packet of no known flow. If it answers a forwarded one, its flow is known from now on. */
SUBPROGRAM bool adopt_translated_flow(struct packet *packet)
{
    if (!packet || !is_own(packet, &packet->ip.destination))
        return false;

    const struct headers *ip = &packet->ip;
    const bool is_tcp = ip->protocol == IPPROTO_TCP;
    const __u64 hash = trace_hash(ip, &ip->source, ip->source_port, ip->port, ip->acknowledgment);
    union xl_flow *trace = find_flow(packet, hash, XL_FLOW_OUTBOUND);

    if (trace) {
        WRITE_ONCE(trace->word, 0);
        adopt_as_reply(packet, is_tcp ? XL_FLOW_ESTABLISHED : XL_FLOW_BRIEF);
        return true;
    }
    if (!is_tcp || !find_flow(packet, hash, XL_FLOW_INBOUND))
        return false;
    put_flow(packet, incoming_hash(ip), XL_FLOW_INBOUND, XL_FLOW_ESTABLISHED);
    return true;
}

/* Ports with no outbound flow in their block need no lookup, as a service's seldom has. */
XL_INLINE bool mark_reply(struct hook_context *context, struct packet *packet)
{
    struct headers *ip = &packet->ip;

    if (FOR_REQUESTS || (ip->traits & OPENS_CONNECTION) || !has_flow(ip) || is_echo_request(ip))
        return true;

    __u16 *mark = port_mark(ip->protocol, ip->port);
    const bool is_port_open = mark && xl_port_time_left(*mark, flow_time(packet));
    union xl_flow *flow =
        is_port_open ? find_flow(packet, incoming_hash(ip), XL_FLOW_OUTBOUND) : NULL;

    if (flow && mark) {
        if (renew_flow(flow, packet, XL_PEER))
            xl_keep_port_open(mark, flow->end, flow_time(packet));
        ip->traits |= IS_REPLY;
    } else if (ip->protocol != IPPROTO_TCP) {
        if (is_port_open && unlikely(may_be_translated(packet)))
            adopt_translated_flow(packet);
    } else if (unlikely(ip->tcp_flags & TCP_SYN) && may_ask_sockets(packet, SOCKETS_OF_REPLIES) &&
               socket_state(context, ip) == BPF_TCP_SYN_SENT) {
        /* Its SYN has left by an interface that is not attached. */
        adopt_as_reply(packet, XL_FLOW_BRIEF);
    }
    return true;
}

/* The stage that tells replies, from the flows that egress.h has learnt: see xdplimit/flow.h. */
#pragma once

#include "parse.h"

#define FLOW_PUT_TRIES      2
#define SOCKET_LOOKUP_BURST 256

XL_INLINE __u32 flow_time(const struct packet *packet)
{
    return packet->now_ms >> XL_FLOW_TIME_SHIFT;
}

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

/* Adds a flow, or starts it anew. */
SUBPROGRAM int put_flow(const struct packet *packet, __u64 hash, enum xl_flow_origin origin,
                        enum xl_flow_lifetime lifetime)
{
    struct xl_flow_bucket *bucket = flow_bucket(hash, origin);

    if (!packet || !bucket)
        return 0;

    const union xl_flow flow = {.fingerprint = hash, .end = flow_time(packet) + lifetime};

    XL_UNROLL
    for (__u32 tried = 0; tried < FLOW_PUT_TRIES; tried++)
        if (xl_flow_put(bucket, flow))
            break;
    return 0;
}

/* Renews a flow for a packet of it, and returns its end. It writes once a second at most. */
XL_INLINE __u32 renew_flow(union xl_flow *place, const struct packet *packet, bool is_established)
{
    const struct headers *ip = &packet->ip;
    const union xl_flow before = {.word = READ_ONCE(place->word)};
    const bool is_tcp = ip->protocol == IPPROTO_TCP;
    const bool closing = before.closing || (is_tcp && (ip->tcp_flags & (TCP_FIN | TCP_RST)));
    const union xl_flow after = {
        .fingerprint = before.fingerprint,
        .closing = closing,
        .end = flow_time(packet) +
               (is_tcp && is_established && !closing ? XL_FLOW_ESTABLISHED : XL_FLOW_BRIEF),
    };

    if (unlikely(after.word != before.word))
        __sync_val_compare_and_swap(&place->word, before.word, after.word);
    return after.end;
}

XL_INLINE void write_ipv6(__be32 word[4], const struct xl_address *address)
{
    word[0] = bpf_htonl(address->high >> 32);
    word[1] = bpf_htonl((__u32)address->high);
    word[2] = bpf_htonl(address->low >> 32);
    word[3] = bpf_htonl((__u32)address->low);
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

/* Ports with no outbound flow in their block need no lookup, as a service's seldom has. */
XL_INLINE bool mark_reply(struct hook_context *context, struct packet *packet)
{
    struct headers *ip = &packet->ip;

    if (FOR_REQUESTS || (ip->traits & OPENS_CONNECTION) || !has_flow(ip) || is_echo_request(ip))
        return true;

    __u16 *mark = port_mark(ip->protocol, ip->port);
    union xl_flow *flow = mark && xl_port_time_left(*mark, flow_time(packet))
                              ? find_flow(packet, incoming_hash(ip), XL_FLOW_OUTBOUND)
                              : NULL;

    if (flow && mark) {
        xl_keep_port_open(mark, renew_flow(flow, packet, true), flow_time(packet));
        ip->traits |= IS_REPLY;
    } else if (unlikely(ip->protocol == IPPROTO_TCP && (ip->tcp_flags & TCP_SYN)) && mark &&
               may_ask_sockets(packet, SOCKETS_OF_REPLIES) &&
               socket_state(context, ip) == BPF_TCP_SYN_SENT) {
        /* Its SYN has left by an interface that is not attached. */
        xl_keep_port_open(mark, flow_time(packet) + XL_FLOW_BRIEF, flow_time(packet));
        put_flow(packet, incoming_hash(ip), XL_FLOW_OUTBOUND, XL_FLOW_BRIEF);
        ip->traits |= IS_REPLY;
    }
    return true;
}

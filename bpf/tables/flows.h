/* The tables of flows: see xdplimit/flow.h. */
#pragma once

#include "lib/clock.h"
#include "lib/parse.h"
#include "tables/hints.h"

#define FLOW_PUT_TRIES 2

/* Added to the lifetime of a new flow. The second is multiplied by an enum xl_flow_watch. */
#define DOUBTFUL (1ULL << 32)
#define WATCHED  (1ULL << 33)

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

XL_INLINE __u32 bucket_of_flow(__u64 hash, enum xl_flow_origin origin)
{
    return xl_flow_bucket_of(hash, origin, setup.geometry.flow_buckets);
}

XL_INLINE struct xl_flow_bucket *flow_bucket(__u64 hash, enum xl_flow_origin origin)
{
    return element(&xdplimit_flows, bucket_of_flow(hash, origin));
}

/* For a flow that is most likely there, or about to be put there. */
XL_INLINE union xl_flow *search_flow(const struct packet *packet, __u64 hash,
                                     enum xl_flow_origin origin)
{
    struct xl_flow_bucket *bucket = flow_bucket(hash, origin);

    return bucket ? xl_flow_find(bucket, hash, flow_time(packet)) : NULL;
}

SUBPROGRAM int review_flow_hint(const struct packet *packet, __u64 hash, __u32 bucket)
{
    const struct xl_flow_bucket *flows = element(&xdplimit_flows, bucket);

    NOT_NULL(packet && flows);
    REVIEW_HINT(&xdplimit_flow_hints, bucket, hash,
                xl_hints_of_flows(flows, bucket, packet->now_ms));
    return 0;
}

/* For one that a flood may have made up. */
XL_INLINE union xl_flow *find_flow(const struct packet *packet, __u64 hash,
                                   enum xl_flow_origin origin)
{
    if (!is_hinted(&xdplimit_flow_hints, bucket_of_flow(hash, origin), hash))
        return NULL;

    union xl_flow *flow = search_flow(packet, hash, origin);

    if (!flow)
        review_flow_hint(packet, hash, bucket_of_flow(hash, origin));
    return flow;
}

XL_INLINE __u16 *port_mark(__u8 protocol, __u16 port)
{
    return &open_ports.until[bounded(protocol != IPPROTO_TCP, 2)]
                            [bounded(port >> XL_PORT_BLOCK_SHIFT, XL_PORT_BLOCKS)];
}

XL_INLINE void keep_port_open(const struct packet *packet, __u16 port, __u32 end)
{
    xl_keep_port_open(port_mark(packet->ip.protocol, port), end, flow_time(packet));
}

/* Adds a flow, or starts it anew. */
SUBPROGRAM int put_flow(const struct packet *packet, __u64 hash, enum xl_flow_origin origin,
                        __u64 lifetime)
{
    struct xl_flow_bucket *bucket = flow_bucket(hash, origin);

    NOT_NULL(packet && bucket);

    const union xl_flow flow = {.fingerprint = hash,
                                .watch = lifetime / WATCHED,
                                .is_doubtful = lifetime / DOUBTFUL,
                                .end = flow_time(packet) + (__u32)lifetime};

    XL_LOOP
    for (__u32 tried = 0; tried < FLOW_PUT_TRIES; tried++)
        if (xl_flow_put(bucket, flow))
            break;
    give_hint(&xdplimit_flow_hints, bucket_of_flow(hash, origin), hash);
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

    NOT_NULL(packet);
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

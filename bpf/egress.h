/* Learning from what this side sends, which is the one sure way to know who opened a flow. */
#pragma once

#include "lib/dns.h"
#include "stages/control_traffic.h"
#include "stages/open_connections.h"
#include "tables/handshakes.h"
#include "tables/host.h"

/* An answer is expected to follow its query within this many flow times. */
#define ANSWER_TIME 2

#define LONG_ROUND_TRIP_MS 1000

/* Whether a flood that passes turns the bucket over so fast that it may have lost the query. */
XL_INLINE bool may_have_lost_query(const struct packet *packet, __u64 hash)
{
    struct xl_flow_bucket *bucket = flow_bucket(hash, XL_FLOW_INBOUND);

    return bucket &&
           xl_flow_rank(bucket->way[bounded(xl_flow_way_for(bucket, hash), XL_FLOW_WAYS)]) +
                   ANSWER_TIME >
               flow_time(packet) + XL_FLOW_BRIEF;
}

/* For UDP of no known flow. Where that proves nothing, only a client's port opens one. */
XL_INLINE bool opens_udp_flow(const struct packet *packet, __u64 hash)
{
    const struct xl_policy *policy = element(&xdplimit_policy, control.generation % XL_BANKS);

    return !may_have_lost_query(packet, hash) ||
           (policy && packet->ip.source_port >= policy->first_ephemeral_port);
}

/* At TC the limiter's own challenges and resets leave this way too, and say nothing of anyone. */
XL_INLINE bool answers_syn_alone(const struct headers *ip)
{
    return ip->protocol == IPPROTO_TCP && (ip->tcp_flags & ~TCP_RST) == TCP_ACK && !ip->sequence;
}

/* All 0 for a frame with more than one tag, or another header, which a reply cannot be given. */
XL_INLINE struct xl_next_hop next_hop(const struct __sk_buff *skb, const struct headers *ip)
{
    const __u16 *stations = stations_of(skb);

    if (!stations || ip->network_offset != ETH_HLEN ||
        (skb->vlan_present && skb->vlan_proto != bpf_htons(ETH_P_8021Q)))
        return (struct xl_next_hop){};
    return (struct xl_next_hop){{stations[0], stations[1], stations[2]},
                                skb->vlan_present ? skb->vlan_tci : 0};
}

/*
 * For a SYN-ACK, which ends any earlier connection on these ports. A flow that this side is still
 * opening stays: both sides have sent a SYN at once.
 */
SUBPROGRAM int await_handshake(struct __sk_buff *skb, struct packet *packet, __u64 hash)
{
    NOT_NULL(packet);

    union xl_flow *earlier = find_flow(packet, hash, XL_FLOW_OUTBOUND);

    if (earlier && (earlier->closed_by || is_lasting(*earlier, packet)))
        WRITE_ONCE(earlier->word, 0);
    earlier = find_flow(packet, hash, XL_FLOW_INBOUND);
    if (earlier) {
        watch_this_side(packet, earlier, hash);
        WRITE_ONCE(earlier->word, 0);
    }

    const struct headers *ip = &packet->ip;
    struct xl_handshake *handshake =
        claim_handshake(packet, handshake_hash(&ip->destination, ip->port));

    if (!handshake)
        return 0;
    handshake->next = next_sequence(packet);
    handshake->hop = next_hop(skb, ip);
    handshake->link = link_of(packet);
    handshake->is_answered = true;
    return 0;
}

/*
 * A forger who has sent a SYN can draw a bare ACK from the half-open socket. And with TCP Fast
 * Open, data leaves before the handshake has ended, which must still be seen to end.
 */
XL_INLINE bool shows_connection(struct __sk_buff *skb, const struct packet *packet)
{
    const struct headers *ip = &packet->ip;
    const struct xl_handshake *handshake =
        find_handshake(packet, handshake_hash(&ip->destination, ip->port));
    const __u32 opening_ms = handshake && handshake->is_answered ? time_left(handshake, packet) : 0;

    if (ip->tcp_flags & (TCP_FIN | TCP_RST))
        return false;
    if (payload_bytes(packet))
        return opening_ms < XL_HANDSHAKE_MS - LONG_ROUND_TRIP_MS;
    if (setup.probed || skb->ingress_ifindex)
        return !opening_ms;

    const struct bpf_sock *socket = skb->sk;

    return socket && is_synchronized(socket->state);
}

/*
 * For a packet that has begun or renewed a flow. A later program may yet translate the source of
 * one that is forwarded, so this leaves a trace by which adopt_translated_flow() knows the answer.
 */
SUBPROGRAM int expect_translation(struct __sk_buff *skb, const struct packet *packet,
                                  enum xl_flow_origin origin)
{
    if (!packet || !skb->ingress_ifindex || is_own(packet, &packet->ip.source))
        return 0;

    const struct headers *ip = &packet->ip;
    const __u64 end_ms = (flow_time(packet) + XL_FLOW_TICKET + 0ULL) << XL_FLOW_TIME_SHIFT;

    if (control.translations_end_ms < end_ms)
        WRITE_ONCE(control.translations_end_ms, end_ms);
    return put_flow(
        packet, trace_hash(ip, &ip->destination, ip->port, ip->source_port, next_sequence(packet)),
        origin, XL_FLOW_TICKET);
}

XL_INLINE void open_flow(struct __sk_buff *skb, const struct packet *packet, __u64 hash)
{
    put_flow(packet, hash, XL_FLOW_OUTBOUND, XL_FLOW_BRIEF);
    keep_port_open(packet, packet->ip.source_port, flow_time(packet) + XL_FLOW_BRIEF);
    expect_translation(skb, packet, XL_FLOW_OUTBOUND);
}

/* A flow of this side's that has only lapsed is still this side's, whoever speaks first. */
XL_INLINE bool continue_outbound(struct __sk_buff *skb, const struct packet *packet, __u64 hash)
{
    struct xl_flow_bucket *bucket = flow_bucket(hash, XL_FLOW_OUTBOUND);
    union xl_flow *flow = bucket ? xl_flow_place(bucket, hash) : NULL;

    if (!flow || (flow->end <= flow_time(packet) && is_closed(*flow, packet)))
        return false;
    if (renew_flow(flow, packet, XL_THIS_SIDE)) {
        give_hint(&xdplimit_flow_hints, bucket_of_flow(hash, XL_FLOW_OUTBOUND), hash);
        keep_port_open(packet, packet->ip.source_port, flow->end);
        expect_translation(skb, packet, XL_FLOW_OUTBOUND);
    }
    return true;
}

XL_INLINE void track(struct __sk_buff *skb, struct packet *packet)
{
    const struct headers *ip = &packet->ip;
    const __u64 hash = outgoing_hash(ip);
    const bool is_tcp = ip->protocol == IPPROTO_TCP;

    if ((ip->traits & OPENS_CONNECTION) || is_echo_request(ip))
        return open_flow(skb, packet, hash);
    if (unlikely(is_tcp && (ip->tcp_flags & TCP_SYN))) {
        await_handshake(skb, packet, hash);
        return;
    }
    if ((ip->traits & IS_ECHO) || (has_flow(ip) && continue_outbound(skb, packet, hash)))
        return;

    union xl_flow *flow = search_flow(packet, hash, XL_FLOW_INBOUND);

    if (flow) {
        if (renew_flow(flow, packet, XL_THIS_SIDE) && is_tcp)
            expect_translation(skb, packet, XL_FLOW_INBOUND);
        watch_this_side(packet, flow, hash);
    } else if (is_tcp) {
        if (!shows_connection(skb, packet))
            return;
        put_flow(packet, hash, XL_FLOW_INBOUND, XL_FLOW_ESTABLISHED | DOUBTFUL);
        expect_translation(skb, packet, XL_FLOW_INBOUND);
    } else if (is_tunnel(ip) || !opens_udp_flow(packet, hash)) {
        put_flow(packet, hash, XL_FLOW_INBOUND, XL_FLOW_BRIEF);
    } else {
        open_flow(skb, packet, hash);
    }
}

/* The flow that the answer to a DHCP request or a neighbour solicitation will have, or 0. */
XL_INLINE __u64 solicited_flow_hash(struct __sk_buff *skb, const struct headers *ip)
{
    struct in6_addr wire;
    struct xl_address target;

    if (ip->protocol == IPPROTO_UDP)
        return ip->source_port == (ip->family == XL_IPV4 ? DHCP_CLIENT : DHCP6_CLIENT)
                   ? dhcp_flow_hash(skb, ip)
                   : 0;
    if (ip->protocol != IPPROTO_ICMPV6 || ip->icmp_type != ICMP6_NEIGHBOUR_SOLICITATION ||
        !load_bytes(skb, ip->transport_offset + ICMP_HEADER_SIZE, &wire, sizeof(wire)))
        return 0;
    read_ipv6(&target, &wire);
    return neighbour_flow_hash(&target);
}

/* Most packets come from where the last did, and then need no lookup. */
XL_INLINE void learn_source(const struct __sk_buff *skb, struct packet *packet)
{
    const struct xl_address *source = &packet->ip.source;
    const __u64 sighting = source->high ^ source->low ^ flow_time(packet);

    if (packet->cpu.learnt_source == sighting)
        return;
    packet->cpu.learnt_source = sighting;
    set_mark(address_mark(source, skb->ingress_ifindex ? XL_LOCAL_FORWARDED : XL_LOCAL_OWN),
             flow_time(packet));
}

XL_INLINE void learn_from(struct __sk_buff *skb)
{
    struct packet *packet = element(&xdplimit_packet, 0);

    if (!packet)
        return;
    find_interface(skb, packet);

    const struct headers *ip = &packet->ip;
    const bool has_ip = parse(skb, packet) == FRAME_IP;
    const __u16 *stations = stations_of(skb);

    if (has_ip && (answers_syn_alone(ip) || is_truncated_reply(skb, ip)))
        return;
    packet->now_ms = clock_now();
    if (stations && unlikely(station_of(stations + 3) != interface_of(packet)->station))
        set_mark(station_mark(packet, station_of(stations + 3)), flow_time(packet));
    if (!has_ip)
        return;
    learn_source(skb, packet);

    const __u64 solicited = solicited_flow_hash(skb, ip);

    if (has_flow(ip) || is_tunnel(ip))
        track(skb, packet);
    if (unlikely(solicited))
        put_flow(packet, solicited, XL_FLOW_OUTBOUND, XL_FLOW_BRIEF);
}

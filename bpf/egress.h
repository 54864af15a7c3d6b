/* Learning flows from what this side sends, which is the one sure way to know who opened them. */
#pragma once

#include "clock.h"
#include "connections.h"
#include "control_traffic.h"

/* An answer is expected to follow its query within this many flow times. */
#define ANSWER_TIME 2

/* Whether a flood that passes turns the bucket over so fast that it may have lost the query. */
XL_INLINE bool may_have_lost_query(const struct packet *packet, __u64 hash)
{
    struct xl_flow_bucket *bucket = flow_bucket(hash, XL_FLOW_INBOUND);

    return bucket && xl_flow_victim(bucket)->end + ANSWER_TIME > flow_time(packet) + XL_FLOW_BRIEF;
}

/* For UDP of no known flow. Where that proves nothing, only a client's port opens one. */
XL_INLINE bool opens_udp_flow(const struct packet *packet, const struct xl_control *control,
                              __u64 hash)
{
    const struct xl_policy *policy = element(&xdplimit_policy, control->generation % XL_BANKS);

    return !may_have_lost_query(packet, hash) ||
           (policy && packet->ip.source_port >= policy->first_ephemeral_port);
}

/* For a SYN-ACK. The peer may have taken over the ports of an earlier connection of this side's. */
XL_INLINE int await_handshake(const struct packet *packet, __u64 hash, union xl_flow *earlier)
{
    union xl_flow *noted = find_flow(packet, hash, XL_FLOW_INBOUND);

    if (earlier)
        WRITE_ONCE(earlier->word, 0);
    if (noted && noted->end <= flow_time(packet) + XL_FLOW_BRIEF)
        WRITE_ONCE(noted->word, 0);
    return put_flow(packet, handshake_hash(hash, bpf_htonl(bpf_ntohl(packet->ip.sequence) + 1)),
                    XL_FLOW_INBOUND, XL_FLOW_BRIEF);
}

/* At TC a challenge leaves this way too, and says nothing of any connection. */
XL_INLINE bool is_challenge(const struct headers *ip)
{
    return ip->protocol == IPPROTO_TCP && ip->tcp_flags == TCP_ACK && !ip->sequence;
}

/* Returns the end of the outbound flow that the packet belongs to, or 0. */
XL_INLINE __u32 track(const struct packet *packet, const struct xl_control *control)
{
    const struct headers *ip = &packet->ip;
    const __u64 hash = outgoing_hash(ip);
    const bool is_tcp = ip->protocol == IPPROTO_TCP;

    if (!(ip->traits & OPENS_CONNECTION) && !is_echo_request(ip)) {
        if ((ip->traits & IS_ECHO) || is_challenge(ip))
            return 0;

        union xl_flow *flow = find_flow(packet, hash, XL_FLOW_OUTBOUND);

        if (unlikely(is_tcp && (ip->tcp_flags & TCP_SYN)))
            return await_handshake(packet, hash, flow);
        if (flow)
            return renew_flow(flow, packet, true);
        flow = find_flow(packet, hash, XL_FLOW_INBOUND);
        /* Or a forged SYN at a closed port would open the way for a flood of ACKs. */
        if (flow && is_tcp && (ip->tcp_flags & TCP_RST) &&
            flow->end <= flow_time(packet) + XL_FLOW_BRIEF)
            WRITE_ONCE(flow->word, 0);
        else if (flow)
            renew_flow(flow, packet, true);
        if (flow || (is_tcp && (ip->tcp_flags & (TCP_FIN | TCP_RST))))
            return 0;
        if (is_tcp || !opens_udp_flow(packet, control, hash))
            return put_flow(packet, hash, XL_FLOW_INBOUND, XL_FLOW_BRIEF);
    }
    put_flow(packet, hash, XL_FLOW_OUTBOUND, XL_FLOW_BRIEF);
    return flow_time(packet) + XL_FLOW_BRIEF;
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

XL_INLINE void learn_flow(struct __sk_buff *skb)
{
    const struct xl_control *control = element(&xdplimit_ctl, 0);
    struct packet *packet = element(&xdplimit_packet, 0);

    if (!control || !packet || parse(skb, packet) != FRAME_IP)
        return;
    packet->now_ms = clock_now(control);

    const struct headers *ip = &packet->ip;
    const __u64 solicited = solicited_flow_hash(skb, ip);
    const __u32 end = has_flow(ip) ? track(packet, control) : 0;
    __u16 *mark = end ? port_mark(ip->protocol, ip->source_port) : NULL;

    if (mark)
        xl_keep_port_open(mark, end, flow_time(packet));
    if (unlikely(solicited))
        put_flow(packet, solicited, XL_FLOW_OUTBOUND, XL_FLOW_BRIEF);
}

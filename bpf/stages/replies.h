/* The stage that tells replies, from the flows that egress.h has learnt. */
#pragma once

#include "tables/flows.h"
#include "tables/host.h"

XL_INLINE bool may_be_translated(const struct packet *packet)
{
    return unlikely(packet->now_ms < control.translations_end_ms);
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

    if (!(ip->traits & MAY_BE_REPLY))
        return true;

    __u16 *mark = port_mark(ip->protocol, ip->port);
    const bool is_port_open = xl_port_time_left(*mark, flow_time(packet));
    union xl_flow *flow =
        is_port_open ? find_flow(packet, incoming_hash(ip), XL_FLOW_OUTBOUND) : NULL;

    if (flow) {
        if (renew_flow(flow, packet, XL_PEER))
            xl_keep_port_open(mark, flow->end, flow_time(packet));
        ip->traits |= IS_REPLY;
    } else if (ip->protocol != IPPROTO_TCP) {
        if (is_port_open && may_be_translated(packet))
            adopt_translated_flow(packet);
    } else if (unlikely(ip->tcp_flags & TCP_SYN) &&
               ask_sockets(context, packet, ASK_SOCKET_OF_REPLY) == BPF_TCP_SYN_SENT) {
        /* Its SYN has left by an interface that is not attached. */
        adopt_as_reply(packet, XL_FLOW_BRIEF);
    }
    return true;
}

/*
 * Following the TCP connections that peers open. One is established only by what a forger cannot
 * bring about: an acknowledgment of this side's SYN-ACK, this side's own packets, or a socket.
 */
#pragma once

#include "flows.h"

/* Until its handshake ends, a connection goes by the number that will end it. */
XL_INLINE __u64 handshake_hash(__u64 hash, __be32 acknowledgment)
{
    return hash ^ acknowledgment;
}

/* For a connection whose packets leave by an interface that is not attached. */
SUBPROGRAM bool learn_from_socket(struct hook_context *context, struct packet *packet)
{
    const __u32 unproven = 1 << BPF_TCP_LISTEN | 1 << BPF_TCP_NEW_SYN_RECV | 1 << BPF_TCP_SYN_SENT |
                           1 << BPF_TCP_CLOSE | 1 << BPF_TCP_TIME_WAIT;

    if (!packet || unproven >> socket_state(context, &packet->ip) % 32 & 1)
        return false;
    put_flow(packet, incoming_hash(&packet->ip), XL_FLOW_INBOUND, XL_FLOW_ESTABLISHED);
    packet->found |= ESTABLISHES;
    return true;
}

/* For a TCP packet that is no SYN and no reply. Sets IS_CONNECTED, and returns it. */
XL_INLINE bool follow_connection(struct hook_context *context, struct packet *packet)
{
    const struct headers *ip = &packet->ip;
    const __u64 hash = incoming_hash(ip);
    const __u32 now = flow_time(packet);
    struct xl_flow_bucket *bucket = flow_bucket(hash, XL_FLOW_INBOUND);

    if (packet->found & IS_CONNECTED)
        return true;
    if (!bucket || !(ip->traits & HAS_PORTS))
        return false;

    union xl_flow *flow = xl_flow_find(bucket, hash, now);

    if (flow) {
        const bool is_established = flow->end > now + XL_FLOW_BRIEF;

        renew_flow(flow, packet, is_established);
        if (unlikely(!is_established) && !flow->closing &&
            may_ask_sockets(packet, SOCKETS_OF_FLOWS))
            learn_from_socket(context, packet);
    } else if ((ip->tcp_flags & (TCP_SYN | TCP_RST | TCP_ACK)) == TCP_ACK &&
               (flow = xl_flow_find(bucket, handshake_hash(hash, ip->acknowledgment), now))) {
        WRITE_ONCE(flow->word,
                   ((union xl_flow){.fingerprint = hash, .end = now + XL_FLOW_ESTABLISHED}).word);
        packet->found |= ESTABLISHES;
    } else if (!may_ask_sockets(packet, SOCKETS_OF_STRAYS) || !learn_from_socket(context, packet)) {
        return false;
    }
    packet->found |= IS_CONNECTED;
    return true;
}

/*
 * For a packet that passes and is no reply. Once UDP is noted, the answer to it opens no flow. A
 * SYN is noted in case its answer leaves unseen.
 */
XL_INLINE void note_inbound_flow(const struct packet *packet)
{
    const struct headers *ip = &packet->ip;
    const bool is_udp = ip->protocol == IPPROTO_UDP;

    if ((ip->traits & (HAS_PORTS | IS_REPLY)) != HAS_PORTS ||
        !(is_udp || (ip->traits & OPENS_CONNECTION)))
        return;

    const __u64 hash = incoming_hash(ip);
    union xl_flow *flow = find_flow(packet, hash, XL_FLOW_INBOUND);

    if (!flow || flow->closing)
        put_flow(packet, hash, XL_FLOW_INBOUND, XL_FLOW_BRIEF);
    else if (is_udp)
        renew_flow(flow, packet, false);
}

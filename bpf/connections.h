/*
 * The stage that tells the packets of open connections from strays. A connection is established
 * only by what a forger cannot bring about: an acknowledgment of what this side has sent, this
 * side's own packets, or a socket. Only where this side's packets are never seen must less do.
 */
#pragma once

#include "challenges.h"
#include "handshakes.h"
#include "verified.h"

/*
 * Only one CPU gets to count it. What a forger could have brought about counts under no rule that
 * bans: the end of a one-way handshake, or the reset with which some firewalls acknowledge a
 * SYN-ACK.
 */
XL_INLINE bool end_handshake(struct packet *packet, const struct xl_policy *policy,
                             struct xl_handshake *handshake, bool is_sure)
{
    if (!__sync_lock_test_and_set(&handshake->end_ms, 0))
        return false;
    handshake->fingerprint = 0;
    if (handshake->generation == policy->generation)
        packet->completed = handshake->rules & (is_sure ? ~0ULL : ~policy->banning);
    if (unlikely(handshake->missed_challenge))
        count_lost_challenge();
    return true;
}

/* The packet's source has acknowledged this side's SYN-ACK, and so is real. */
XL_INLINE void complete_handshake(struct packet *packet, const struct xl_policy *policy,
                                  struct xl_handshake *handshake)
{
    if (!end_handshake(packet, policy, handshake, !(packet->ip.tcp_flags & TCP_RST)))
        return;
    packet->found |= ESTABLISHES;
    prove_source(packet);
}

/* For a connection whose packets leave by an interface that is not attached. */
XL_INLINE __u32 ask_sockets(struct hook_context *context, struct packet *packet, bool has_begun)
{
    return may_ask_sockets(packet, has_begun ? SOCKETS_OF_FLOWS : SOCKETS_OF_STRAYS)
               ? socket_state(context, &packet->ip)
               : BPF_TCP_CLOSE;
}

/* For a TCP packet of no known flow. Returns whether it is of a connection after all. */
SUBPROGRAM bool find_connection(struct hook_context *context, struct packet *packet,
                                const struct xl_policy *policy)
{
    if (!packet || !policy)
        return false;

    const struct headers *ip = &packet->ip;
    struct xl_handshake *handshake =
        ip->tcp_flags & TCP_ACK
            ? find_handshake(packet, handshake_hash(&ip->source, ip->source_port))
            : NULL;
    __u64 terms = ip->tcp_flags & (TCP_FIN | TCP_RST) ? DOUBTFUL : 0;

    if (handshake && handshake->is_answered) {
        if (handshake->next != ip->acknowledgment)
            return false;
        if (handshake->link == (__u8)setup.identity.link && station_of(handshake->hop.station))
            learn_return_path(context, ip, &handshake->hop);
        complete_handshake(packet, policy, handshake);
    } else if (handshake && handshake->next == ip->sequence && is_one_way(context, packet)) {
        end_handshake(packet, policy, handshake, false);
        terms = DOUBTFUL;
    } else if (unlikely(may_be_translated(packet)) && adopt_translated_flow(packet)) {
        return true;
    } else {
        const __u32 state = ask_sockets(context, packet, handshake);

        if (!is_synchronized(state))
            return handshake && state == BPF_TCP_NEW_SYN_RECV;
        if (handshake)
            complete_handshake(packet, policy, handshake);
        packet->found |= ESTABLISHES;
    }
    put_flow(packet, incoming_hash(ip), XL_FLOW_INBOUND, XL_FLOW_ESTABLISHED | terms);
    return true;
}

/* Returns whether the packet has one. */
XL_INLINE bool renew_inbound_flow(struct packet *packet)
{
    const struct headers *ip = &packet->ip;
    const __u64 hash = incoming_hash(ip);
    struct xl_flow_bucket *bucket = flow_bucket(hash, XL_FLOW_INBOUND);
    union xl_flow *flow = bucket ? xl_flow_find(bucket, hash, flow_time(packet)) : NULL;

    if (flow)
        renew_flow(flow, packet, XL_PEER);
    return flow;
}

/* For TCP that is no SYN and no known reply. Returns whether it is of a connection. */
XL_INLINE bool continue_connection(struct hook_context *context, struct packet *packet,
                                   const struct xl_policy *policy)
{
    const struct headers *ip = &packet->ip;

    if (unlikely(!(ip->traits & HAS_PORTS)))
        return false;
    /* In a flood of strays, this miss overlaps that of the flow. */
    if (packet->was_stray)
        prefetch(handshake_line(handshake_hash(&ip->source, ip->source_port)));
    packet->was_stray = !renew_inbound_flow(packet);
    if (packet->was_stray) {
        packet->completed = 0;
        if (!find_connection(context, packet, policy))
            return false;
        if (packet->completed)
            count_handshake(packet, policy);
    }
    if (unlikely(ip->traits & IS_REPLY))
        packet->verdict.rules &= policy->replies;
    else
        packet->found |= IS_CONNECTED;
    return true;
}

/* Sets IS_CONNECTED or IS_STRAY, and takes the packet from the rules that are not for such. */
XL_INLINE bool follow_connection(struct hook_context *context, struct packet *packet,
                                 const struct xl_policy *policy)
{
    const struct headers *ip = &packet->ip;

    if (FOR_REQUESTS)
        return true;
    if (ip->protocol != IPPROTO_TCP) {
        /* A tunnel is open while this side sends on it, which no stranger can make it do. */
        if (unlikely(is_tunnel(ip)) && renew_inbound_flow(packet))
            packet->verdict.rules &= ~policy->for_strangers;
    } else if (!(ip->traits & OPENS_CONNECTION) &&
               ((ip->traits & IS_REPLY) || (packet->found & IS_CONNECTED) ||
                continue_connection(context, packet, policy))) {
        packet->verdict.rules &= ~(policy->strays | policy->for_strangers);
    } else if (ip->traits & (OPENS_CONNECTION | LATER_FRAGMENT)) {
        packet->verdict.rules &= ~policy->strays;
    } else {
        packet->found |= IS_STRAY;
    }
    return true;
}

/*
 * For a SYN or a stray that passes. Where this side's packets are never seen, the only sign of a
 * connection is that the next packet goes on where this one has ended.
 */
SUBPROGRAM int expect_connection(struct hook_context *context, struct packet *packet,
                                 const struct xl_policy *policy)
{
    if (!packet || !policy)
        return 0;

    const struct headers *ip = &packet->ip;
    const bool is_syn = ip->traits & OPENS_CONNECTION;

    if (!is_syn && (next_sequence(packet) == ip->sequence || !is_one_way(context, packet)))
        return 0;

    const bool has_missed = is_syn && has_missed_challenge(packet, policy);
    struct xl_handshake *handshake =
        claim_handshake(packet, handshake_hash(&ip->source, ip->source_port));

    if (!handshake)
        return 0;
    if (!handshake->is_answered)
        handshake->next = next_sequence(packet);
    handshake->rules = packet->verdict.rules & policy->verified;
    handshake->generation = policy->generation;
    handshake->missed_challenge = has_missed;
    return 0;
}

/* For a packet that passes and is no reply. Once UDP is noted, the answer to it opens no flow. */
XL_INLINE void note_inbound_flow(struct hook_context *context, struct packet *packet,
                                 const struct xl_policy *policy)
{
    const struct headers *ip = &packet->ip;

    if ((ip->traits & (HAS_PORTS | IS_REPLY)) != HAS_PORTS)
        return;
    if (ip->protocol == IPPROTO_UDP) {
        if (!renew_inbound_flow(packet))
            put_flow(packet, incoming_hash(ip), XL_FLOW_INBOUND, XL_FLOW_BRIEF);
    } else if ((ip->traits & OPENS_CONNECTION) || (packet->found & IS_STRAY)) {
        expect_connection(context, packet, policy);
    }
}

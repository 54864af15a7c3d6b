/*
 * The stage that tells the packets of open connections from strays. A connection is established
 * only by what a forger cannot bring about: an acknowledgment of what this side has sent, this
 * side's own packets, or a socket. Only where this side's packets are never seen must less do.
 */
#pragma once

#include "stages/caps.h"
#include "stages/challenges.h"
#include "stages/replies.h"
#include "tables/handshakes.h"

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
    packet->completed = handshake->rules & (is_sure ? ~0ULL : ~policy->banning);
    if (packet->completed && handshake->generation == policy->generation)
        packet->found |= COMPLETES_HANDSHAKE;
    if (unlikely(handshake->missed_challenge))
        *lost_challenges(packet) = xl_min(*lost_challenges(packet) + 1, 0xffff);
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

/* For a TCP packet of no known flow. Returns whether it is of a connection after all. */
SUBPROGRAM bool adopt_connection(struct hook_context *context, struct packet *packet,
                                 const struct xl_policy *policy)
{
    NOT_NULL(packet && policy);

    const struct headers *ip = &packet->ip;
    struct xl_handshake *handshake =
        ip->tcp_flags & TCP_ACK
            ? find_handshake(packet, handshake_hash(&ip->source, ip->source_port))
            : NULL;
    __u64 terms = ip->tcp_flags & (TCP_FIN | TCP_RST) ? DOUBTFUL : 0;

    if (handshake && handshake->is_answered) {
        if (handshake->next != ip->acknowledgment)
            return false;
        if (packet->caps && !(ip->tcp_flags & TCP_RST)) {
            /* The handshake stays open, so each further packet asks again. */
            if (!admit_connection(packet, policy))
                return false;
            terms |= keep_connection(context, packet, link_of(packet)) * WATCHED;
        }
        if (handshake->link == link_of(packet) && station_of(handshake->hop.station))
            learn_return_path(context, packet, &handshake->hop);
        complete_handshake(packet, policy, handshake);
    } else if (handshake && handshake->next == ip->sequence && check_one_way(context, packet)) {
        end_handshake(packet, policy, handshake, false);
        terms = DOUBTFUL;
    } else if (may_be_translated(packet) && adopt_translated_flow(packet)) {
        return true;
    } else {
        /* Its packets may leave by an interface that is not attached. */
        const __u32 state = handshake ? ask_sockets(context, packet, ASK_SOCKET_OF_HANDSHAKE)
                                      : ask_sockets(context, packet, ASK_SOCKET_OF_STRAY);

        if (!is_synchronized(state))
            return handshake && state == BPF_TCP_NEW_SYN_RECV;
        if (handshake)
            complete_handshake(packet, policy, handshake);
        packet->found |= ESTABLISHES;
        if (packet->caps)
            terms |= count_connection(context, packet, policy, link_of(packet)) * WATCHED;
    }
    put_flow(packet, incoming_hash(ip), XL_FLOW_INBOUND, XL_FLOW_ESTABLISHED | terms);
    return true;
}

/* Whether any of the ways in adopt_connection() is open. In a flood of strays, few are. */
XL_INLINE bool may_be_adopted(const struct packet *packet)
{
    return may_have_handshake(handshake_hash(&packet->ip.source, packet->ip.source_port)) ||
           may_be_translated(packet) || packet->cpu.allowances[ASK_SOCKET_OF_STRAY];
}

/* Sets IS_CONNECTED or IS_STRAY, and takes the packet from the rules that are not for such. */
XL_INLINE bool follow_connection(struct hook_context *context, struct packet *packet,
                                 const struct xl_policy *policy)
{
    const struct headers *ip = &packet->ip;
    const bool is_tcp = ip->protocol == IPPROTO_TCP;

    if (!is_tcp && likely(!is_tunnel(ip)))
        return true;
    if (ip->traits & OPENS_CONNECTION) {
        packet->verdict.rules &= ~policy->strays;
        return true;
    }

    const bool is_known = (ip->traits & IS_REPLY) || (packet->found & IS_CONNECTED);
    const bool may_have_flow = !is_known && (!is_tcp || (ip->traits & HAS_PORTS));
    union xl_flow *flow =
        may_have_flow ? find_flow(packet, incoming_hash(ip), XL_FLOW_INBOUND) : NULL;

    if (flow) {
        renew_flow(flow, packet, XL_PEER);
        if (is_tcp)
            watch_peer(context, packet, policy, flow);
    }
    if (!is_tcp) {
        /* A tunnel is open while this side sends on it, which no stranger can make it do. */
        packet->verdict.rules &= flow ? ~policy->for_strangers : ~0ULL;
    } else if (is_known || flow ||
               (may_have_flow && may_be_adopted(packet) &&
                adopt_connection(context, packet, policy))) {
        packet->verdict.rules &= ~(policy->strays | policy->for_strangers);
        if (ip->traits & IS_REPLY)
            packet->verdict.rules &= policy->replies;
        else
            packet->found |= IS_CONNECTED;
    } else if (ip->traits & LATER_FRAGMENT) {
        packet->verdict.rules &= ~policy->strays;
    } else if (unlikely(packet->verdict.refuser)) {
        return false;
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
    NOT_NULL(packet && policy);

    const struct headers *ip = &packet->ip;
    const bool is_syn = ip->traits & OPENS_CONNECTION;

    if (!is_syn && (next_sequence(packet) == ip->sequence || !check_one_way(context, packet)))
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
        const __u64 hash = incoming_hash(ip);
        union xl_flow *flow = search_flow(packet, hash, XL_FLOW_INBOUND);

        if (flow)
            renew_flow(flow, packet, XL_PEER);
        else
            put_flow(packet, hash, XL_FLOW_INBOUND, XL_FLOW_BRIEF);
    } else if ((ip->traits & OPENS_CONNECTION) || (packet->found & IS_STRAY)) {
        expect_connection(context, packet, policy);
    }
}

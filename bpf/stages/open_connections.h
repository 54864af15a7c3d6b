/*
 * Following the connections that `open` rules count, from their handshake to their end. Nothing
 * that a peer sends ends one by itself, unless it shows the very number that this side awaits.
 *
 * Some end with no packet at all. So each is due for review at some time: a local one's socket is
 * asked then, and any other has lapsed.
 */
#pragma once

#include "tables/host.h"
#include "tables/open.h"

/*
 * A FIN or a reset so far past what this side has acknowledged may follow data that is still on its
 * way. It ends a forwarded connection after 3 s of silence from this side. A reset with the exact
 * number ends it at once, and any other is ignored.
 */
#define CLOSING_WINDOW 65536

/* The hand that finds what is due goes round once in 2^10 ms. */
#define ROUND_SHIFT 10

SUBPROGRAM __u32 take_place(struct packet *packet, const struct xl_policy *policy, __u32 number,
                            __u64 strict)
{
    NOT_NULL(packet && policy);

    const struct xl_rule *rule = rule_at(policy, number);

    return raise_word(count_hash(rule, make_rule_key(packet, policy, number)), XL_OPEN_COUNTS,
                      strict >> number % XL_MAX_RULES & 1 ? rule->limit.amount : ~0U);
}

/* Fills packet.places. Returns 0, or else one more than the number of a `strict` rule that is full.
 */
SUBPROGRAM __u32 take_places(struct packet *packet, const struct xl_policy *policy, __u64 strict)
{
    NOT_NULL(packet && policy);

    __u64 rules = packet->caps;

    packet->places_taken = 0;
    TAKE_BITS(number, rules, XL_PLACES)
    {
        const __u32 slot = take_place(packet, policy, number, strict);

        if (slot == NO_ROOM) {
            give_back_places(&packet->places);
            return number + 1;
        }
        if (slot == XL_NO_SLOT)
            packet->found |= IS_UNTRACKED;
        else
            packet->places.slot[bounded(packet->places_taken++, XL_PLACES)] = slot;
        XL_REREAD();
    }
    return 0;
}

/* Whether a socket in this state holds a place, or is about to. */
XL_INLINE bool is_open(__u32 state)
{
    const __u32 states = 1 << BPF_TCP_NEW_SYN_RECV | 1 << BPF_TCP_SYN_RECV |
                         1 << BPF_TCP_ESTABLISHED | 1 << BPF_TCP_CLOSE_WAIT |
                         1 << BPF_TCP_FIN_WAIT1 | 1 << BPF_TCP_FIN_WAIT2;

    return states >> state % 32 & 1;
}

XL_INLINE void begin_connection(struct hook_context *context, struct xl_connection *connection,
                                const struct headers *ip, __u8 link)
{
    const __u32 state = socket_state(context, ip);

    /* A socket that is bound to a device cannot be found from another, so its packets must tell. */
    connection->is_local = is_open(state) && !(state & IS_BOUND);
    connection->closed_by = 0;
    connection->awaited = bpf_ntohl(ip->sequence);
    connection->sent = bpf_ntohl(ip->acknowledgment);
    FORGET_FIELDS(connection);
    connection->tuple.peer = ip->source;
    connection->tuple.local = ip->destination;
    connection->tuple.peer_port = ip->source_port;
    connection->tuple.port = ip->port;
    connection->tuple.family = ip->family;
    connection->tuple.link = link;
}

/*
 * Gives packet.places to the packet's connection, in place of any that it had. Returns how its flow
 * is to be watched.
 */
SUBPROGRAM enum xl_flow_watch keep_connection(struct hook_context *context, struct packet *packet,
                                              __u8 link)
{
    NOT_NULL(packet);

    const struct headers *ip = &packet->ip;
    const __u64 hash = incoming_hash(ip);
    __u32 slot = raise_word(hash, XL_OPEN_CONNECTIONS, XL_IN_HAND);
    const bool is_new = slot != NO_ROOM;

    if (!is_new)
        slot = find_word(hash, XL_OPEN_CONNECTIONS);

    struct xl_connection *connection = connection_at(slot);

    if (!connection || (!is_new && !set_due(slot, hash, XL_IN_HAND))) {
        packet->found |= is_new ? IS_UNTRACKED : 0;
        give_back_places(&packet->places);
        return XL_WATCH_ENDS;
    }
    give_back_places(&connection->places);
    if (is_new)
        begin_connection(context, connection, ip, link);
    XL_LOOP
    for (__u32 i = 0; i < XL_PLACES; i++) {
        connection->places.slot[i] = packet->places.slot[i];
        packet->places.slot[i] = 0;
    }
    let_go(slot, flow_time(packet) + lifetime_of(connection));
    return watch_of(connection);
}

/* For a connection that is open already, and so is counted even past a limit. */
XL_INLINE enum xl_flow_watch count_connection(struct hook_context *context, struct packet *packet,
                                              const struct xl_policy *policy, __u8 link)
{
    take_places(packet, policy, 0);
    return keep_connection(context, packet, link);
}

XL_INLINE __u32 end_of_packet(const struct packet *packet)
{
    return bpf_ntohl(next_sequence(packet)) + !!(packet->ip.tcp_flags & TCP_FIN);
}

/* For a packet from the peer of a connection that is counted. */
SUBPROGRAM int hear_peer(struct packet *packet)
{
    NOT_NULL(packet);

    const struct headers *ip = &packet->ip;
    const __u64 hash = incoming_hash(ip);
    __u32 slot = find_word(hash, XL_OPEN_CONNECTIONS);
    struct xl_connection *connection = connection_at(slot);

    if (!connection)
        return set_watch(packet, hash, XL_UNWATCHED);

    /* Of a connection that is older than the limiter, nothing is known until this side speaks. */
    const __u32 lead = connection->awaited ? bpf_ntohl(ip->sequence) - connection->awaited : 1;

    if (ip->tcp_flags & TCP_RST) {
        if (connection->is_local)
            bpf_map_push_elem(&xdplimit_resets, &slot, BPF_EXIST);
        else if (!lead)
            end_connection(packet, slot, hash);
        else if (lead < CLOSING_WINDOW)
            set_due(slot, hash, flow_time(packet) + AFTER_DOUBTFUL_RESET);
        return 0;
    }
    if (ip->tcp_flags & TCP_FIN) {
        connection->peer_end = end_of_packet(packet);
        connection->closed_by |= XL_PEER;
        /* If this side is still there, it will acknowledge that. */
        return !connection->is_local && lead < CLOSING_WINDOW &&
               set_due(slot, hash, flow_time(packet) + UNFINISHED);
    }
    /* Only an acknowledgment of all that was sent shows that the peer is still there. */
    if (bpf_ntohl(ip->acknowledgment) != connection->sent)
        return 0;
    set_due(slot, hash, flow_time(packet) + lifetime_of(connection));
    return set_watch(packet, hash, watch_of(connection));
}

/* For a packet from the peer. A doubtful flow may be a forger's, or have ended. */
XL_INLINE void watch_peer(struct hook_context *context, struct packet *packet,
                          const struct xl_policy *policy, const union xl_flow *flow)
{
    if (flow->watch != XL_UNWATCHED) {
        if (unlikely(flow->watch == XL_WATCH_ALL || (packet->ip.tcp_flags & (TCP_FIN | TCP_RST))))
            hear_peer(packet);
    } else if (unlikely(packet->caps) && !flow->is_doubtful && !flow->closed_by) {
        const enum xl_flow_watch watch = count_connection(context, packet, policy, link_of(packet));

        set_watch(packet, incoming_hash(&packet->ip), watch);
    }
}

/* For a packet that this side sends on a connection that is counted. */
SUBPROGRAM int hear_this_side(struct packet *packet, __u64 hash)
{
    NOT_NULL(packet);

    const struct headers *ip = &packet->ip;
    const __u32 slot = find_word(hash, XL_OPEN_CONNECTIONS);
    struct xl_connection *connection = connection_at(slot);

    if (!connection)
        return set_watch(packet, hash, XL_UNWATCHED);

    const __u32 end = end_of_packet(packet);
    const bool is_repeated = end != bpf_ntohl(ip->sequence) && end == connection->sent;

    connection->awaited = bpf_ntohl(ip->acknowledgment);
    connection->closed_by |= ip->tcp_flags & TCP_FIN ? XL_THIS_SIDE : 0;
    /* A SYN-ACK shows that it never opened, or that another takes its ports. */
    if ((ip->tcp_flags & (TCP_SYN | TCP_RST)) ||
        (connection->closed_by == XL_BOTH_SIDES && connection->awaited == connection->peer_end))
        return end_connection(packet, slot, hash);
    if (connection->is_local)
        return 0;
    if ((__s32)(end - connection->sent) > 0 || !connection->sent)
        connection->sent = end;
    else if (is_repeated || (__s32)(end - connection->sent) < 0)
        set_watch(packet, hash, XL_WATCH_ALL);

    const union xl_flow *flow = search_flow(packet, hash, XL_FLOW_INBOUND);

    return set_due(slot, hash,
                   flow_time(packet) + (flow && flow->watch == XL_WATCH_ALL
                                            ? UNFINISHED
                                            : lifetime_of(connection)));
}

XL_INLINE void watch_this_side(struct packet *packet, const union xl_flow *flow, __u64 hash)
{
    if (flow->watch > XL_WATCH_ENDS ||
        (flow->watch && unlikely(flow->closed_by || (packet->ip.tcp_flags & TCP_SYN))))
        hear_this_side(packet, hash);
}

/* Sets the fields that tell a connection. */
XL_INLINE void read_tuple(struct headers *ip, const struct xl_tuple *tuple)
{
    ip->source = tuple->peer;
    ip->destination = tuple->local;
    ip->source_port = tuple->peer_port;
    ip->port = tuple->port;
    ip->family = tuple->family;
    ip->protocol = IPPROTO_TCP;
}

/* Ends the connection if its socket has gone, or if it has none and has lapsed. */
SUBPROGRAM int review_connection(struct hook_context *context, struct packet *packet, __u32 slot)
{
    const struct xl_connection *connection = connection_at(slot);
    const union xl_open_word *word = open_word(slot);

    NOT_NULL(packet && connection && word);
    if (connection->is_local ? control.links[connection->tuple.link].netns != setup.netns ||
                                   !take_allowance(packet, ASK_SOCKET_OF_OPEN)
                             : word->value > flow_time(packet))
        return 0;
    read_tuple(&packet->quoted, &connection->tuple);
    if (connection->is_local && is_open(socket_state(context, &packet->quoted)))
        return set_due(slot, incoming_hash(&packet->quoted), flow_time(packet) + SOCKET_REVIEW);
    return end_connection(packet, slot, incoming_hash(&packet->quoted));
}

SUBPROGRAM int review_set(struct hook_context *context, struct packet *packet, __u32 number)
{
    const struct xl_open_set *set = open_set(number);

    NOT_NULL(packet && set);
    XL_LOOP
    for (__u32 way = 0; way < XL_OPEN_WAYS; way++)
        if (set->way[way].value > XL_IN_HAND && set->way[way].value <= flow_time(packet))
            review_connection(context, packet, number * XL_OPEN_WAYS + way);
    return 0;
}

SUBPROGRAM int review_sets(struct hook_context *context, struct packet *packet, __u64 first,
                           __u64 end)
{
    XL_LOOP
    for (__u32 step = 0; step < XL_REVIEW_BATCH && first + step < end; step++)
        review_set(context, packet, (first + step) % OPEN_SETS);
    return 0;
}

/* Moves the hand toward where the clock has it, by so many batches at most. */
SUBPROGRAM int sweep_connections(struct hook_context *context, struct packet *packet, __u64 batches)
{
    NOT_NULL(packet);

    __u64 *hand = &control.open_hands[setup.netns % XL_OPEN_HANDS];
    const __u64 before = READ_ONCE(*hand);
    const __u64 goal = packet->now_ms * OPEN_SETS >> ROUND_SHIFT;
    __u64 first = xl_max(before, xl_excess(goal, OPEN_SETS));
    const __u64 end = xl_min(goal, first + batches * XL_REVIEW_BATCH);

    if (first >= end || __sync_val_compare_and_swap(hand, before, end) != before)
        return 0;
    XL_LOOP
    for (__u32 batch = 0; batch < XL_REVIEW_BATCH && first < end; batch++, first += XL_REVIEW_BATCH)
        review_sets(context, packet, first, end);
    return 0;
}

/* Of the local connections that a reset has come for, the latest first. */
SUBPROGRAM int review_resets(struct hook_context *context, struct packet *packet)
{
    __u32 slot;

    XL_LOOP
    for (__u32 step = 0; step < XL_REVIEW_BATCH && !bpf_map_pop_elem(&xdplimit_resets, &slot);
         step++)
        review_connection(context, packet, slot);
    return 0;
}

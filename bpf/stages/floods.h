/* Telling the log of floods what packets met with: see xdplimit/floods.h. */
#pragma once

#include "stages/rank.h"

XL_INLINE bool is_refused_by_shared_limit(const struct packet *packet,
                                          const struct xl_policy *policy)
{
    const __u64 number = packet->verdict.refuser - 1ULL;

    if (number < XL_MAX_RULES)
        return (policy->pooled | policy->automatic) >> number & 1;
    return xl_is_guard_reason(packet->verdict.reason);
}

/* A challenge or a truncated reply costs a real client round trips, and so is no loss. */
XL_INLINE void count_regular_drop(struct packet *packet, const struct xl_policy *policy)
{
    __u32 *figures = packet->cpu.figures;

    if (packet->verdict.reason == XL_REASON_SYN || (packet->found & IS_TRUNCATED))
        return;
    if (!is_refused_by_shared_limit(packet, policy)) {
        figures[XL_REGULARS_LIMITED] += segments_of(packet);
        return;
    }
    figures[XL_REGULARS_DROPPED] += segments_of(packet);
    figures[XL_REGULAR_SYNS_DROPPED] += !!(packet->ip.traits & OPENS_CONNECTION);
}

XL_INLINE void count_handshake_step(struct packet *packet)
{
    if (packet->ip.traits & OPENS_CONNECTION)
        packet->cpu.figures[XL_HANDSHAKES_BEGUN]++;
    else if (unlikely(packet->found & ESTABLISHES))
        packet->cpu.figures[XL_HANDSHAKES_COMPLETED]++;
}

SUBPROGRAM int add_to_flood(struct xl_flood *flood, const struct xl_traffic *traffic, __u64 second)
{
    NOT_NULL(flood && traffic);
    xl_flood_add(flood, traffic, second);
    return 0;
}

SUBPROGRAM int turn_second(__u64 second)
{
    struct xl_flood_log *log = element(&xdplimit_flood_log, 0);

    NOT_NULL(log);

    const __u64 was = READ_ONCE(log->second);

    if (was >= second || __sync_val_compare_and_swap(&log->next_second, was, second) != was)
        return 0;
    xl_close_second(log);

    struct xl_flood *flood = xl_flood_of_second(log);

    if (flood)
        add_to_flood(flood, &log->last, was);
    __sync_lock_test_and_set(&log->second, second);
    return 0;
}

SUBPROGRAM int cast_vote(struct xl_vote *vote, __u64 high, __u64 low, __u64 weight)
{
    NOT_NULL(vote);
    xl_vote(vote, high, low, weight);
    return 0;
}

XL_INLINE enum xl_flood_kind flood_kind(const struct packet *packet)
{
    if (packet->ip.traits & (FIRST_FRAGMENT | LATER_FRAGMENT))
        return XL_FLOOD_FRAGMENTS;
    if (packet->ip.traits & OPENS_CONNECTION)
        return XL_FLOOD_SYNS;
    return packet->found & IS_STRAY ? XL_FLOOD_STRAYS : XL_FLOOD_PLAIN;
}

SUBPROGRAM int vote_on_headers(const struct packet *packet, struct xl_traffic *traffic,
                               __u64 weight)
{
    NOT_NULL(packet && traffic);

    const struct headers *ip = &packet->ip;
    struct xl_vote *votes = traffic->votes;

    if (ip->family == XL_IPV4) {
        const __u64 victim = XL_MAPPED_IPV4 | ip->destination.high >> 32;

        cast_vote(&votes[XL_POLL_VICTIM], 0, victim, weight);
        cast_vote(&votes[XL_POLL_NETWORK], 0, victim & ~0ULL << (32 - XL_NETWORK_LENGTH4), weight);
        cast_vote(&votes[XL_POLL_SOURCE], 0, XL_MAPPED_IPV4 | ip->source.high >> 32, weight);
    } else {
        cast_vote(&votes[XL_POLL_VICTIM], ip->destination.high, ip->destination.low, weight);
        cast_vote(&votes[XL_POLL_NETWORK],
                  ip->destination.high & ~0ULL << (64 - XL_NETWORK_LENGTH6), 0, weight);
        cast_vote(&votes[XL_POLL_SOURCE], ip->source.high, ip->source.low, weight);
    }
    cast_vote(&votes[XL_POLL_KIND], ip->protocol, flood_kind(packet), weight);
    if ((ip->traits & (HAS_PORTS | IS_ECHO)) == HAS_PORTS) {
        cast_vote(&votes[XL_POLL_PORT], 0, ip->port, weight);
        cast_vote(&votes[XL_POLL_SOURCE_PORT], 0, ip->source_port, weight);
    }
    return 0;
}

XL_INLINE void add_figure(struct xl_traffic *traffic, enum xl_figure figure, __u64 amount)
{
    __sync_fetch_and_add(&traffic->figures[figure], amount);
}

SUBPROGRAM int tally_refusal(const struct packet *packet, const struct xl_policy *policy,
                             struct xl_traffic *traffic, __u32 shift)
{
    NOT_NULL(packet && policy && traffic);

    const __u64 weight = (__u64)segments_of(packet) << shift;

    add_figure(traffic, XL_REFUSED_PACKETS, weight);
    add_figure(traffic, XL_REFUSED_BYTES, (__u64)packet->ip.bytes << shift);
    __sync_fetch_and_add(
        &traffic->figures[XL_REFUSED_FOR] + bounded(packet->verdict.reason, XL_REASONS), weight);
    traffic->first_utc_ms = traffic->first_utc_ms ?: packet->cpu.utc_ms;
    traffic->last_utc_ms = packet->cpu.utc_ms;
    if (packet->verdict.reason != XL_REASON_MALFORMED)
        vote_on_headers(packet, traffic, weight);
    if (packet->verdict.reason != XL_REASON_LIMIT)
        return 0;

    const struct xl_rule *rule = rule_at(policy, packet->verdict.refuser - 1);

    cast_vote(&traffic->votes[XL_POLL_RULE], 0, rule->id, weight);
    if (traffic->votes[XL_POLL_RULE].low == rule->id)
        __builtin_memcpy(traffic->rule, rule->name, sizeof(traffic->rule));
    return 0;
}

/* For a sample, which stands for 2^shift packets. The clock of UTC must have been read. */
SUBPROGRAM int tally_sample(struct packet *packet, const struct xl_policy *policy,
                            enum xl_stream stream, __u32 shift)
{
    struct xl_flood_log *log = element(&xdplimit_flood_log, 0);

    NOT_NULL(packet && policy && log);
    turn_second(packet->now_ms / 1000);

    struct xl_traffic *traffic = &log->open;
    const __u64 weight = (__u64)segments_of(packet) << shift;

    XL_LOOP
    for (__u32 figure = 0; figure < XL_COUNTED_FIGURES; figure++) {
        if (packet->cpu.figures[figure])
            add_figure(traffic, figure, packet->cpu.figures[figure]);
        packet->cpu.figures[figure] = 0;
    }
    if (packet->found & IS_ANSWER)
        return 0;
    if (packet->verdict.reason != XL_PASSED)
        tally_refusal(packet, policy, traffic, shift);
    if (stream == XL_STREAM_DROPPED) {
        add_figure(traffic, XL_DROPPED_PACKETS, weight);
        add_figure(traffic, XL_DROPPED_BYTES, (__u64)packet->ip.bytes << shift);
        if (packet->ip.traits & OPENS_CONNECTION)
            add_figure(traffic, XL_DROPPED_SYNS, weight);
        if (!is_regular(packet) && !(packet->found & IS_TRUNCATED) &&
            is_refused_by_shared_limit(packet, policy))
            add_figure(traffic, XL_STRANGERS_DROPPED, weight);
        return 0;
    }
    add_figure(traffic, XL_PASSED_PACKETS, weight);
    add_figure(traffic, XL_PASSED_BYTES, (__u64)packet->ip.bytes << shift);
    if (packet->ip.traits & IS_NOT_IP)
        return 0;
    if (stream == XL_STREAM_UNSOLICITED)
        add_figure(traffic, XL_GOT_IN, weight);
    if (stream == XL_STREAM_EXPECTED || is_regular(packet))
        add_figure(traffic, XL_REGULARS_PASSED, weight);
    else
        add_figure(traffic, XL_STRANGERS_PASSED, weight);
    return 0;
}

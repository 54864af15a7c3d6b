/*
 * The matches that few policies use, and scoped allows: see struct xl_details. A field that is
 * hidden leaves its rules unsure. Such a rule limits the packet, but neither exempts it nor keeps
 * it from `otherwise`.
 */
#pragma once

#include "lists.h"
#include "parse.h"

/* Of one merged packet. The payloads of any more count as hidden. */
#define MAX_SEGMENTS 512

XL_INLINE __u64 match_number(const struct xl_port_table *table, __u16 number)
{
    return table->blocks[table->block_of[bounded(number >> 8, 256)]][bounded(number, 256)];
}

/* The rules that have both `from` and `not from`, and whose latter holds the source. */
XL_INLINE __u64 rules_excepting(const struct packet *packet, const struct xl_policy *policy)
{
    return look_up(policy, policy->details.exceptions, packet->family, &packet->source).rules;
}

/* The payload of each segment but the last, or 0 unless the packet is merged. */
XL_INLINE __u32 segment_size(__attribute__((unused)) const struct hook_context *context,
                             __attribute__((unused)) const struct packet *packet)
{
#if HOOK == HOOK_TC
    return packet->segments > 1 ? context->gso_size : 0;
#else
    return 0;
#endif
}

/* Compares one rule's pattern with the `seen` bytes in hand, of a payload of `size`. */
SUBPROGRAM int compare_payload(struct packet *packet, const struct xl_pattern *pattern, __u64 bit,
                               __u32 seen, __u32 size)
{
    if (!packet || !pattern)
        return 0;

    const __u32 end = pattern->offset + pattern->size;
    bool differs = end > size;

    XL_LOOP
    for (__u32 i = 0; i < XL_PATTERN_SIZE && i < pattern->size && !differs; i++) {
        const __u64 at = READ_ONCE(pattern->offset) + i;

        differs = at < seen && packet->payload[bounded(at, XL_PAYLOAD_REACH)] != pattern->bytes[i];
    }
    if (!differs)
        packet->details.misses &= ~bit;
    if (differs || end > seen)
        packet->details.unsure |= bit;
    return 0;
}

/* The bytes are copied, as they may lie outside the linear part. */
SUBPROGRAM int match_segment(struct hook_context *context, struct packet *packet,
                             const struct xl_policy *policy, __u32 start, __u32 size)
{
    if (!packet || !policy)
        return 0;

    const __u32 offset = packet->ip.transport_offset + packet->ip.transport_length + start;
    __u64 seen = xl_min(xl_min(size, XL_PAYLOAD_REACH), xl_excess(bytes_in_hand(context), offset));

    if (!seen ||
        !load_bytes(context, offset, packet->payload, bounded(seen - 1, XL_PAYLOAD_REACH) + 1))
        seen = 0;
    /* It goes on in the next fragment. */
    if (packet->ip.traits & FIRST_FRAGMENT)
        size = XL_PAYLOAD_REACH;
    FOR_EACH_BIT(number, packet->verdict.rules & policy->details.with_payload)
        compare_payload(packet, &policy->details.patterns[bounded(number, XL_MAX_RULES)],
                        1ULL << number % XL_MAX_RULES, seen, size);
    return 0;
}

/* A merged packet misses a pattern if all its segments do, and is unsure if only some do. */
SUBPROGRAM int match_payload(struct hook_context *context, struct packet *packet,
                             const struct xl_policy *policy)
{
    if (!packet || !policy)
        return 0;

    const struct headers *ip = &packet->ip;

    if (!(ip->traits & HAS_PORTS) || packet->segments > MAX_SEGMENTS ||
        (ip->protocol == IPPROTO_TCP && ip->transport_length < TCP_HEADER_SIZE)) {
        packet->details.unsure |= policy->details.with_payload;
        return 0;
    }

    const __u32 total = xl_excess(ip->bytes, packet->segments * header_bytes(ip));
    const __u32 size = segment_size(context, packet) ?: total;

    packet->details.misses |= policy->details.with_payload;
    XL_LOOP
    for (__u32 i = 0; i < (HOOK == HOOK_TC ? MAX_SEGMENTS : 1) && i < READ_ONCE(packet->segments);
         i++)
        match_segment(context, packet, policy, i * size, xl_min(size, xl_excess(total, i * size)));
    return 0;
}

/* A fragment shows only that its datagram is at least this long. */
SUBPROGRAM int match_least_length(struct packet *packet, const struct xl_policy *policy,
                                  __u32 number)
{
    if (!packet || !policy)
        return 0;

    const struct xl_length_bounds *bounds = &policy->details.bounds[bounded(number, XL_MAX_RULES)];

    if (packet->ip.bytes >= bounds->none_from)
        packet->details.misses |= 1ULL << number % XL_MAX_RULES;
    if (packet->ip.bytes < bounds->all_from)
        packet->details.unsure |= 1ULL << number % XL_MAX_RULES;
    return 0;
}

SUBPROGRAM int match_fields(struct hook_context *context, struct packet *packet,
                            const struct xl_policy *policy)
{
    if (!packet || !policy)
        return 0;

    const struct xl_details *details = &policy->details;
    const struct headers *ip = &packet->ip;
    struct detail_match *found = &packet->details;

    *found = (struct detail_match){.misses = ~details->by_ttl[bounded(ip->hop_limit, 256)]};
    if (ip->traits & HAS_PORTS)
        found->misses |= ~details->by_flags[bounded(ip->tcp_flags, 256)];
    else
        found->unsure |= details->with_flags;
    if (ip->traits & HAS_ICMP_TYPE)
        found->misses |=
            ~details->by_icmp_type[bounded(ip->family, XL_FAMILIES)][bounded(ip->icmp_type, 256)];
    else
        found->unsure |= details->with_icmp_type;
    if (ip->traits & (FIRST_FRAGMENT | LATER_FRAGMENT)) {
        FOR_EACH_BIT(number, packet->verdict.rules & details->with_length)
            match_least_length(packet, policy, number);
        return 0;
    }

    const __u32 size = segment_size(context, packet);

    found->misses |= ~match_number(&details->by_length,
                                   xl_min(size ? header_bytes(ip) + size : ip->bytes, 0xffff));
    /* A fragment header may stand among those that were not read. */
    if (ip->traits & PROTOCOL_HIDDEN)
        found->unsure |= details->with_fragment;
    else
        found->misses |= details->with_fragment;
    return 0;
}

/* Narrows verdict.rules, and leaves in packet->details which of them are unsure. */
SUBPROGRAM bool match_details(struct hook_context *context, struct packet *packet,
                              const struct xl_policy *policy)
{
    if (!packet || !policy)
        return true;

    const struct xl_details *details = &policy->details;

    if (packet->verdict.rules & details->with_exceptions)
        packet->verdict.rules &= ~rules_excepting(packet, policy);
    if (packet->ip.traits & FOLLOWS_FIRST) {
        packet->details.unsure &= details->of_datagrams;
    } else {
        match_fields(context, packet, policy);
        packet->verdict.rules &= ~packet->details.misses;
        if (packet->verdict.rules & details->with_payload)
            match_payload(context, packet, policy);
    }
    packet->verdict.rules &= ~packet->details.misses;

    __u64 allows = packet->verdict.rules & details->allows & ~packet->details.unsure;

    if (packet->ip.traits & PORTS_HIDDEN)
        allows &= ~policy->with_ports;
    if (packet->ip.traits & PROTOCOL_HIDDEN)
        allows &= ~details->with_protocol;
    if (allows)
        return allow(packet);
    if (packet->found & IS_DENIED) {
        packet->verdict.rules = 0;
        return refuse(packet, XL_REASON_DENY, 0);
    }
    packet->verdict.rules &= ~details->allows;
    return true;
}

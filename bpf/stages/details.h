/*
 * The matches that few policies use, and scoped allows: see struct xl_details. A field that is
 * hidden leaves its rules unsure. Such a rule limits the packet, but neither exempts it nor keeps
 * it from `otherwise`.
 */
#pragma once

#include "lib/parse.h"
#include "tables/lists.h"

/* Of one merged packet. The payloads of any more count as hidden. */
#define MAX_SEGMENTS 512

XL_INLINE __u64 match_number(const struct xl_port_table *table, __u16 number)
{
    return table->blocks[table->block_of[bounded(number >> 8, 256)]][bounded(number, 256)];
}

/* The payload of each segment but the last, or 0 unless the packet is merged. */
XL_INLINE __u32 segment_size(const struct hook_context *context, const struct packet *packet)
{
    return segments_of(packet) > 1 ? ((const struct __sk_buff *)context)->gso_size : 0;
}

/* Compares one rule's pattern with the `seen` bytes in hand, of a payload of `size`. */
SUBPROGRAM int compare_payload(struct packet *packet, const struct xl_pattern *pattern, __u64 bit,
                               __u32 seen, __u32 size)
{
    NOT_NULL(packet && pattern);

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
                             const struct xl_policy *policy, __u32 number)
{
    NOT_NULL(packet && policy);

    const __u32 start = number * segment_size(context, packet);
    const __u32 offset = packet->ip.transport_offset + packet->ip.transport_length + start;
    const __u32 rest = xl_excess(payload_bytes(packet), start);
    __u32 size = xl_min(segment_size(context, packet) ?: rest, rest);
    __u64 seen = xl_min(xl_min(size, XL_PAYLOAD_REACH), xl_excess(bytes_in_hand(context), offset));

    if (!seen ||
        !load_bytes(context, offset, packet->payload, bounded(seen - 1, XL_PAYLOAD_REACH) + 1))
        seen = 0;
    /* It goes on in the next fragment. */
    if (packet->ip.traits & FIRST_FRAGMENT)
        size = XL_PAYLOAD_REACH;
    FOR_EACH_BIT(rule, packet->verdict.rules & policy->details.with_payload)
        compare_payload(packet, &policy->details.patterns[rule], 1ULL << rule, seen, size);
    return 0;
}

/*
 * A merged packet misses a pattern if all its segments do, and is unsure if only some do. So a rule
 * takes it if any segment matches, and an allow only if all do.
 */
SUBPROGRAM int match_payload(struct hook_context *context, struct packet *packet,
                             const struct xl_policy *policy)
{
    NOT_NULL(packet && policy);

    const struct headers *ip = &packet->ip;

    if (!(ip->traits & HAS_PORTS) || packet->segments > MAX_SEGMENTS ||
        (ip->protocol == IPPROTO_TCP && ip->transport_length < TCP_HEADER_SIZE)) {
        packet->details.unsure |= policy->details.with_payload;
        return 0;
    }
    packet->details.misses |= policy->details.with_payload;
    XL_LOOP
    for (__u32 i = 0; i < MAX_SEGMENTS && i < segments_of(packet); i++)
        match_segment(context, packet, policy, i);
    return 0;
}

SUBPROGRAM int match_fields(struct hook_context *context, struct packet *packet,
                            const struct xl_policy *policy)
{
    NOT_NULL(packet && policy);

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
        /* A fragment shows only that its datagram is at least this long. */
        FOR_EACH_BIT(number, packet->verdict.rules & details->with_length) {
            const struct xl_length_bounds *bounds = &details->bounds[number];

            found->misses |= (xl_bit_below(ip->bytes, bounds->none_from) ^ 1) << number;
            found->unsure |= xl_bit_below(ip->bytes, bounds->all_from) << number;
        }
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
    NOT_NULL(packet && policy);

    const struct xl_details *details = &policy->details;

    if (packet->verdict.rules & details->with_exceptions)
        packet->verdict.rules &=
            ~look_up_rules(packet, policy, details->exceptions, packet->family, &packet->source);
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

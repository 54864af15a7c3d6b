/* The counters. Each CPU writes only its own. */
#pragma once

#include "sources.h"

XL_INLINE void add_packet(struct xl_count *count, const struct packet *packet)
{
    count->packets += packet->segments;
    count->bytes += packet->bytes;
}

XL_INLINE void count_in_slot(const struct packet *packet, __u32 slot, enum tally tally)
{
    /* A guard's slot lies past the end. */
    struct xl_rule_counters *counters = element(&xdplimit_rules, slot);

    if (!counters)
        return;
    if (tally == TALLY_PASSED)
        add_packet(&counters->passed, packet);
    else if (tally == TALLY_DROPPED)
        add_packet(&counters->dropped, packet);
    else
        add_packet(&counters->observed, packet);
}

XL_INLINE struct source source_of(const struct packet *packet, const struct xl_rule *rule)
{
    return (struct source){
        .address = key_address(packet, rule),
        .rule_id = rule->id,
        .kind = key_kind(packet, rule),
        .prefix_length = key_length(packet, rule),
    };
}

/* `refusal` and `slot` go into the source's memo. */
SUBPROGRAM int count_rule(const struct packet *packet, const struct xl_rule *rule, enum tally tally,
                          __u64 refusal, __u32 slot)
{
    if (!packet || !rule)
        return 0;

    struct source source = source_of(packet, rule);

    source.refusal = refusal;
    source.slot = slot;
    count_in_slot(packet, rule->slot, tally);
    count_source(packet, &source, tally);
    return 0;
}

/* For a rule that only observes, which has no use for a memo. */
SUBPROGRAM int count_observed(const struct packet *packet, const struct xl_rule *rule,
                              enum tally tally)
{
    if (!packet || !rule)
        return 0;

    const struct source source = source_of(packet, rule);

    count_in_slot(packet, rule->slot, tally);
    return count_by_posting(packet, &source, tally);
}

/* For what a deny list or a ban by hand refuses. */
SUBPROGRAM int count_listed(const struct packet *packet, enum xl_builtin_id id, enum tally tally)
{
    if (!packet)
        return 0;

    const struct source source = {
        .address.high = packet->source.high,
        .rule_id = id,
        .kind = packet->family,
        .prefix_length = packet->family == XL_IPV4 ? 32 : 64,
    };

    count_source(packet, &source, tally);
    return 0;
}

XL_INLINE void count_dropped(struct xl_stats *stats, const struct packet *packet,
                             enum xl_reason reason)
{
    __u64 index = reason - XL_REASON_LIMIT;

    stats->dropped_packets += packet->segments;
    stats->dropped_bytes += packet->bytes;
    if (!__builtin_constant_p(reason))
        barrier_var(index);
    if (index < XL_REASONS - XL_REASON_LIMIT)
        add_packet(xl_dropped_for(stats, XL_REASON_LIMIT) + index, packet);
}

XL_INLINE void count_passed(struct xl_stats *stats, const struct packet *packet)
{
    stats->passed_packets += packet->segments;
    stats->passed_bytes += packet->bytes;
}

/* The counters. Each CPU writes only its own. */
#pragma once

#include "keys.h"

/*
 * A new entry in `sources` costs ten times a hit, so each CPU makes at most 10,000 a second, after
 * a burst of 16,384. A source that finds no room is counted from a later packet on.
 */
#define NEW_COUNTER_US       100
#define NEW_COUNTER_BURST_US (16384 * NEW_COUNTER_US)

enum tally {
    TALLY_PASSED,
    TALLY_DROPPED,
    TALLY_OBSERVED,
};

XL_INLINE void add_packet(struct xl_count *count, const struct packet *packet)
{
    count->packets += packet->segments;
    count->bytes += packet->bytes;
}

SUBPROGRAM bool add_source(const struct xl_source_key *key, __u64 now_ms)
{
    static const struct xl_source_counters none;
    struct xl_cpu *cpu = element(&xdplimit_cpu, 0);

    if (!key || !cpu)
        return false;

    const __u64 spent_until_us = xl_max(cpu->counters_spent_until_us, now_ms * 1000);

    if (spent_until_us - now_ms * 1000 >= NEW_COUNTER_BURST_US)
        return false;
    cpu->counters_spent_until_us = spent_until_us + NEW_COUNTER_US;

    /* 6.1 takes a key only from the stack. */
    const struct xl_source_key copy = *key;

    bpf_map_update_elem(&xdplimit_source, &copy, &none, BPF_NOEXIST);
    return true;
}

XL_INLINE void count_source(const struct packet *packet, __u32 rule_id,
                            const struct xl_address *address, enum xl_key_kind kind,
                            __u8 prefix_length, enum tally tally)
{
    union {
        struct xl_source_key key;
        __be64 word[3];
    } source = {.key = {.rule_id = rule_id, .kind = kind, .prefix_length = prefix_length}};

    source.word[0] = bpf_cpu_to_be64(address->high);
    source.word[1] = bpf_cpu_to_be64(address->low);

    struct xl_source_counters *counters = bpf_map_lookup_elem(&xdplimit_source, &source.key);

    if (unlikely(!counters) && add_source(&source.key, packet->now_ms))
        counters = bpf_map_lookup_elem(&xdplimit_source, &source.key);
    if (!counters)
        return;
    if (tally == TALLY_PASSED)
        counters->passed += packet->segments;
    else if (tally == TALLY_DROPPED)
        counters->dropped += packet->segments;
    else
        counters->observed += packet->segments;
    counters->seen_ms = packet->now_ms;
}

SUBPROGRAM int count_rule(const struct packet *packet, const struct xl_rule *rule, enum tally tally)
{
    if (!packet || !rule)
        return 0;

    /* A guard's slot lies past the end. */
    struct xl_rule_counters *counters = element(&xdplimit_rules, rule->slot);

    if (counters) {
        if (tally == TALLY_PASSED)
            add_packet(&counters->passed, packet);
        else if (tally == TALLY_DROPPED)
            add_packet(&counters->dropped, packet);
        else
            add_packet(&counters->observed, packet);
    }

    const struct xl_address address = key_address(packet, rule);

    count_source(packet, rule->id, &address, key_kind(packet, rule), key_length(packet, rule),
                 tally);
    return 0;
}

/* For what a deny list or a ban by hand refuses. */
SUBPROGRAM int count_listed(const struct packet *packet, enum xl_builtin_id id, enum tally tally)
{
    if (packet)
        count_source(packet, id, &(struct xl_address){packet->source.high, 0}, packet->family,
                     packet->family == XL_IPV4 ? 32 : 64, tally);
    return 0;
}

XL_INLINE void count_dropped(struct xl_stats *stats, const struct packet *packet,
                             enum xl_reason reason)
{
    __u64 index = reason - XL_REASON_LIMIT;

    stats->dropped_packets += packet->segments;
    stats->dropped_bytes += packet->bytes;
    barrier_var(index);
    if (index < XL_REASONS - XL_REASON_LIMIT)
        add_packet(xl_dropped_for(stats, XL_REASON_LIMIT) + index, packet);
}

XL_INLINE void count_passed(struct xl_stats *stats, const struct packet *packet)
{
    stats->passed_packets += packet->segments;
    stats->passed_bytes += packet->bytes;
}

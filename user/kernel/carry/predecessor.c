#include "kernel/carry/predecessor.h"

#include <fcntl.h>
#include <string.h>

#include "kernel/carry/format_1.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/ledger.h"
#include "util/memory.h"
#include "xdplimit/hints.h"

/* Its rules and its banks end sooner. */
static enum result convert_format_2(struct limiter *limiter)
{
    const size_t head = offsetof(struct xl_policy, rules),
                 rule_size = offsetof(struct xl_rule, budget);
    const size_t tail =
        offsetof(struct xl_policy, for_strangers) - offsetof(struct xl_policy, by_link);
    CLEANUP(mapping_close) struct mapping banks = limiter->mapped[MAP_POLICY];
    const char *old = banks.bytes;

    limiter->mapped[MAP_POLICY] = (struct mapping){0};
    if (banks.size != XL_BANKS * (head + XL_ALL_RULES * rule_size + tail))
        return limiter_damaged(limiter, MAP_POLICY, "another map");
    TRY(mapping_allocate(&limiter->mapped[MAP_POLICY], XL_BANKS * sizeof(struct xl_policy)));
    for (size_t bank = 0; bank < XL_BANKS; bank++, old += tail) {
        struct xl_policy *policy = bank_of(limiter, bank);

        memcpy(policy, old, head);
        old += head;
        for (struct xl_rule *rule = policy->rules; rule < policy->rules + XL_ALL_RULES;
             rule++, old += rule_size) {
            memcpy(rule, old, rule_size);
            memcpy(rule->budget, rule->name, sizeof(rule->budget));
            rule->budget_slot = rule->slot;
        }
        memcpy((char *)policy + offsetof(struct xl_policy, by_link), old, tail);
    }
    return RESULT_OK;
}

enum result predecessor_open(const struct pins *pins, int control, struct predecessor *predecessor)
{
    struct limiter *limiter = limiter_new();

    *predecessor = (struct predecessor){.limiter = limiter};
    limiter->pins = *pins;
    limiter->pins.locked = false;
    limiter->pins.folder = fcntl(pins->folder, F_DUPFD_CLOEXEC, 0);
    limiter->maps[MAP_CONTROL] = fcntl(control, F_DUPFD_CLOEXEC, 0);
    if (limiter->pins.folder < 0 || limiter->maps[MAP_CONTROL] < 0)
        return FAIL("cannot open the limiter's maps: %m");
    TRY(mapping_open(limiter->maps[MAP_CONTROL], &limiter->mapped[MAP_CONTROL]));
    predecessor->is_format_1 = *(const uint32_t *)limiter->mapped[MAP_CONTROL].bytes == 1;
    if (predecessor->is_format_1)
        return format_1_open(predecessor);
    TRY(limiter_open_maps(limiter));
    /* Both limiters use the one map, so its counts must not be carried over. */
    mapping_close(&limiter->mapped[MAP_REQUESTS]);
    predecessor->duties = limiter->control->duties;
    return limiter->control->format_version == 2 ? convert_format_2(limiter) : RESULT_OK;
}

void predecessor_close(struct predecessor *predecessor)
{
    if (predecessor->is_format_1)
        free(predecessor->limiter->control);
    limiter_close(&predecessor->limiter);
    *predecessor = (struct predecessor){0};
}

void predecessor_refresh(const struct predecessor *predecessor)
{
    if (predecessor->is_format_1)
        format_1_read_control(predecessor->limiter);
}

struct xl_entry predecessor_entry(const struct predecessor *predecessor,
                                  const struct xl_policy *heirs, uint32_t slot)
{
    struct xl_entry entry = ledger_read(predecessor->limiter, slot);

    if (predecessor->is_format_1)
        format_1_convert_entry(predecessor->limiter, heirs, slot, &entry);
    return entry;
}

enum result predecessor_stats(const struct predecessor *predecessor, struct xl_stats *stats)
{
    TRY(stats_read(predecessor->limiter, stats));
    if (predecessor->is_format_1)
        format_1_convert_stats(stats);
    return RESULT_OK;
}

enum result predecessor_source_counts(const struct predecessor *predecessor,
                                      struct source_counts *counts)
{
    if (predecessor->is_format_1)
        TRY(format_1_read_cache(predecessor->limiter));
    return source_counts_read(predecessor->limiter, counts);
}

static void give_hints(const struct limiter *limiter)
{
    const struct xl_geometry *geometry = &limiter->control->geometry;
    const struct xl_flow_bucket *flows = limiter->mapped[MAP_FLOWS].bytes;
    const struct xl_flow_bucket *proofs = limiter->mapped[MAP_PROOFS].bytes;
    const struct xl_seniority_bucket *seniors = limiter->mapped[MAP_SENIORITY].bytes;
    __u64 *of_flows = limiter->mapped[MAP_FLOW_HINTS].bytes;
    __u64 *of_regulars = limiter->mapped[MAP_REGULAR_HINTS].bytes;
    const uint64_t now_ms = limiter_now_ms(limiter);

    for (uint32_t i = 0; i < XL_FLOW_ORIGINS * geometry->flow_buckets; i++)
        __sync_fetch_and_or(&of_flows[i / XL_HINTED_BUCKETS],
                            xl_hints_of_flows(&flows[i], i, now_ms));
    for (uint32_t i = 0; i < geometry->regular_buckets; i++)
        __sync_fetch_and_or(&of_regulars[i / XL_HINTED_BUCKETS],
                            xl_hints_of_flows(&proofs[i], i, now_ms) |
                                xl_hints_of_seniors(&seniors[i], i, now_ms));
}

/*
 * Format 2 kept proofs and customers in a third part of `flows`, where only their lifetimes tell
 * them apart. Buckets are in the order of their hashes, so an old one lies in one new one, or two.
 */
static void carry_proofs(const struct limiter *limiter)
{
    const uint64_t old_count = limiter->control->geometry.flow_buckets;
    const uint64_t count = limiter->control->geometry.regular_buckets;
    const union xl_flow *old = (const union xl_flow *)limiter->mapped[MAP_FLOWS].bytes +
                               XL_FLOW_ORIGINS * old_count * XL_FLOW_WAYS;
    struct xl_flow_bucket *proofs = limiter->mapped[MAP_PROOFS].bytes;
    struct xl_flow_bucket *customers = limiter->mapped[MAP_CUSTOMERS].bytes;
    const uint32_t now = limiter_now_ms(limiter) >> XL_FLOW_TIME_SHIFT;

    for (uint64_t i = 0; i < old_count * XL_FLOW_WAYS; i++) {
        const union xl_flow flow = {.fingerprint = old[i].fingerprint, .end = old[i].end};
        const uint64_t start = i / XL_FLOW_WAYS * count;

        for (uint64_t to = start / old_count; flow.end > now && to * old_count < start + count;
             to++)
            xl_flow_put(flow.end > now + XL_FLOW_PROVEN + 1 ? &customers[to] : &proofs[to], flow);
    }
}

void predecessor_carry_flows(const struct predecessor *predecessor, const struct limiter *limiter)
{
    if (predecessor->limiter->control->format_version != 2)
        return;
    carry_proofs(limiter);
    give_hints(limiter);
}

/* Format 2 had four more bits of fingerprint where a flow now has its state. */
void predecessor_convert_flows(const struct predecessor *predecessor)
{
    const struct mapping *mapping = &predecessor->limiter->mapped[MAP_FLOWS];
    const union xl_flow state = {.watch = XL_WATCH_ALL, .closed_by = XL_BOTH_SIDES};
    union xl_flow *flows = mapping->bytes;

    if (predecessor->limiter->control->format_version != 2)
        return;
    for (size_t i = 0; i < mapping->size / sizeof(*flows); i++)
        __atomic_fetch_and(&flows[i].word, ~state.word, __ATOMIC_RELAXED);
}

/* The ledger for requests goes first, as it vouches for their other maps. */
enum result predecessor_unpin_rest(const struct pins *pins)
{
    for (enum map map = MAP_REQUEST_LEDGER; map >= MAP_REQUEST_TAGS; map--)
        TRY(pins_remove(pins, map_pin_name(map)));
    TRY(pins_remove(pins, "request_locks"));
    return format_1_unpin(pins);
}

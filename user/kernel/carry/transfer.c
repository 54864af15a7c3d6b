#include "kernel/carry/transfer.h"

#include <string.h>

#include "kernel/load/request_maps.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/events.h"
#include "kernel/state/imports.h"
#include "kernel/state/ledger.h"
#include "kernel/state/records.h"
#include "util/memory.h"

struct transfer {
    const struct predecessor *predecessor;
    const struct limiter *limiter;
    int importer;
    struct record *carried;      /* by the predecessor's entry: as of the last pass */
    struct source_counts counts; /* likewise */
    bool has_passed;
};

/* Format 2 kept the regulars of requests, and their demand, among those of packets. */
static void carry_regulars(const struct limiter *old, const struct limiter *limiter)
{
    const struct xl_seniority_bucket *buckets = old->mapped[MAP_SENIORITY].bytes;
    const uint64_t count = old->control->geometry.regular_buckets;
    struct request_state *state = request_state_of(limiter);

    for (uint64_t i = 0; i < REQUEST_SENIORITY_BUCKETS; i++)
        state->seniority[i] = buckets[i * count / REQUEST_SENIORITY_BUCKETS];
    memcpy(state->demand, old->mapped[MAP_DEMAND].bytes, sizeof(state->demand));
}

enum result transfer_open(const struct predecessor *predecessor, const struct limiter *limiter,
                          struct transfer **transfer)
{
    const uint32_t entries = ledger_slot_count(predecessor->limiter) + 2 * CHUNK_ENTRIES;

    *transfer = allocate(1, sizeof(**transfer));
    **transfer = (struct transfer){predecessor, limiter, -1,
                                   allocate(entries, sizeof(struct record)), .counts = {0}};
    if (predecessor->limiter->control->format_version == 2)
        carry_regulars(predecessor->limiter, limiter);
    return importer_load(limiter, &(*transfer)->importer);
}

void transfer_close(struct transfer **transfer)
{
    if (!*transfer)
        return;
    close_descriptor(&(*transfer)->importer);
    source_counts_free(&(*transfer)->counts);
    free((*transfer)->carried);
    free(*transfer);
    *transfer = NULL;
}

/* Taken only from a limiter that is past recall, and by exchange, as a daemon may be at it too. */
static void move_unsent(const struct transfer *transfer, uint32_t old_slot,
                        const struct record *record)
{
    const struct limiter *limiter = transfer->limiter;
    const struct xl_rule *rule = &policy_in_force(limiter)->rules[record->rule];
    __s32 *unsent = ledger_unsent(transfer->predecessor->limiter, old_slot);

    if (limiter->predecessor < 0 || !*unsent)
        return;

    const uint32_t slot =
        record->kind == RECORD_BAN
            ? ledger_find(limiter, XL_TABLE_BANS, rule->id, record_subject(record))
            : ledger_find_budget(limiter, rule, record_subject(record), false);

    if (slot != XL_NO_SLOT)
        __atomic_fetch_add(ledger_unsent(limiter, slot),
                           __atomic_exchange_n(unsent, 0, __ATOMIC_RELAXED), __ATOMIC_RELAXED);
}

static enum result carry_slot(struct transfer *transfer, enum xl_table table, uint32_t slot)
{
    const struct xl_policy *policy = policy_in_force(transfer->limiter);
    const struct xl_entry entry = predecessor_entry(transfer->predecessor, policy, slot);
    struct record record;

    if (!record_of_entry(policy, table, &entry, &record))
        return RESULT_OK;

    struct record *carried =
        &transfer->carried[ledger_entry_number(transfer->predecessor->limiter, slot)];
    const bool is_new = memcmp(carried, &record, offsetof(struct record, usage)) != 0;

    if (is_new)
        *carried = (struct record){0};

    /* The first pass may follow a killed one, and so must not add. */
    if (is_new || memcmp(&carried->usage, &record.usage, sizeof(record.usage)) != 0)
        TRY(record_put(transfer->limiter, transfer->importer, &record,
                       transfer->has_passed ? carried : NULL));
    *carried = record;
    move_unsent(transfer, slot, &record);
    return RESULT_OK;
}

/* They keep their numbers, so that a reader which follows the log misses none and repeats none. */
static void carry_events(const struct limiter *old, const struct limiter *limiter)
{
    __u64 *taken = &limiter->control->events_taken;

    for (const uint64_t end = event_count(old); *taken < end; ++*taken) {
        struct xl_event event;

        event_append(limiter, event_read(old, *taken, &event) == EVENT_READ ? &event : NULL);
    }
}

/* Through the program, as only that can add to a CPU's counter while packets do. */
static enum result carry_stats(const struct transfer *transfer)
{
    __u64 *taken = (__u64 *)&transfer->limiter->control->stats_taken;
    union {
        struct xl_stats stats;
        __u64 words[XL_STATS_WORDS];
    } old;

    TRY(predecessor_stats(transfer->predecessor, &old.stats));
    for (size_t word = 0; word < XL_STATS_WORDS; word++) {
        struct xl_import import = {generation_in_force(transfer->limiter), .kind = XL_IMPORT_COUNT,
                                   .rule = word, .amount = old.words[word] - taken[word]};

        if (import.amount)
            TRY(import_run(transfer->limiter, transfer->importer, &import));
        taken[word] = old.words[word];
    }
    return RESULT_OK;
}

enum result transfer_catch_up(struct transfer *transfer)
{
    if (!transfer)
        return RESULT_OK;

    const struct limiter *old = transfer->predecessor->limiter;
    __u64 *place = &transfer->limiter->control->cluster_place;

    predecessor_refresh(transfer->predecessor);
    *place = xl_max(*place, old->control->cluster_place);
    carry_events(old, transfer->limiter);
    for (enum xl_table table = 0; table < XL_TABLES; table++) {
        const struct slots slots = ledger_slots(old, table);

        for (uint32_t slot = slots.first; slot < slots.end; slot++)
            if (ledger_is_used(old, slot))
                TRY(carry_slot(transfer, table, slot));
    }
    /* Last, as they change fastest. */
    for (uint32_t slot = 0; slot < XL_TOTAL_SLOTS; slot++)
        TRY(carry_slot(transfer, XL_TABLE_SOURCES, slot));
    transfer->has_passed = true;
    return carry_stats(transfer);
}

enum result transfer_source_counts(struct transfer *transfer)
{
    CLEANUP(source_counts_free) struct source_counts earlier = transfer->counts;

    transfer->counts = (struct source_counts){0};
    TRY(predecessor_source_counts(transfer->predecessor, &transfer->counts));
    source_counts_add(transfer->limiter, &transfer->counts, &earlier);
    return RESULT_OK;
}

void transfer_set_duty(const struct transfer *transfer, uint32_t link, union xl_duty duty)
{
    __atomic_store_n(&transfer->predecessor->duties[link].word, duty.word, __ATOMIC_RELEASE);
}

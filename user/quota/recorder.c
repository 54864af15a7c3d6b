#include "quota/recorder.h"

#include "kernel/compile/compile.h"
#include "kernel/state/cluster.h"
#include "kernel/state/journal.h"
#include "kernel/state/ledger.h"
#include "util/memory.h"

enum {
    BLOCK_SLOTS = 128, /* whose cache misses overlap */
    /* Journals are replaced once they have grown by twice their size, and this. */
    LEAST_GROWTH = 1 << 20,
};

struct pass {
    struct recorder *recorder;
    struct xl_seed seed;
    uint64_t rules;
    char *paths[XL_MAX_RULES];
    struct journal_writer writers[XL_MAX_RULES];
};

enum result recorder_open(const char *pin_dir, struct recorder *recorder)
{
    TRY(limiter_open(pin_dir, ACCESS_READ, &recorder->limiter));
    TRY(snapshot_take(recorder->limiter, SNAPSHOT_COMPILED, &recorder->snapshot));
    return limiter_find_request_maps(recorder->limiter);
}

static void forget_stored(struct recorder *recorder)
{
    free(recorder->digests);
    free(recorder->owners);
    recorder->digests = NULL;
    recorder->owners = NULL;
}

void recorder_close(struct recorder *recorder)
{
    forget_stored(recorder);
    snapshot_free(&recorder->snapshot);
    limiter_close(&recorder->limiter);
    *recorder = (struct recorder){0};
}

static bool has_durable_rules_of(const struct xl_policy *policy, const struct xl_policy *other)
{
    for (size_t number = 0; number < other->rule_count; number++)
        if (rule_is_durable(&other->rules[number]) &&
            !rule_with_ledger_id(policy, other->rules[number].ledger_id))
            return false;
    return true;
}

void recorder_follow(struct recorder *recorder)
{
    CLEANUP(snapshot_free) struct snapshot next = {0};
    const struct snapshot previous = recorder->snapshot;

    if (generation_in_force(recorder->limiter) == previous.generation ||
        snapshot_take(recorder->limiter, SNAPSHOT_COMPILED, &next) != RESULT_OK ||
        !has_durable_rules_of(next.compiled, previous.compiled) ||
        !has_durable_rules_of(previous.compiled, next.compiled))
        return;
    recorder->snapshot = next;
    next = previous;
    forget_stored(recorder);
}

/* Of the entry's first cache line, which every change touches. Never 0. */
static uint32_t digest_of(const struct pass *pass, const struct xl_entry *entry)
{
    const struct xl_usage *usage = &entry->usage;
    const uint64_t key =
        xl_hash(&pass->seed, entry->address.high, entry->address.low, entry->owner);

    return (uint32_t)xl_hash(&pass->seed, key ^ usage->at_ms, usage->spent, usage->debt) ?: 1;
}

/* The entries of such a rule are swept, and its journal must not take that for forgiveness. */
static bool is_retired(const struct recorder *recorder, size_t number)
{
    return generation_in_force(recorder->limiter) != recorder->snapshot.generation &&
           !rule_with_ledger_id(policy_in_force(recorder->limiter),
                                recorder->snapshot.compiled->rules[number].ledger_id);
}

static void note_change(struct pass *pass, uint32_t slot, bool is_used)
{
    struct recorder *recorder = pass->recorder;
    const uint8_t former = recorder->owners[slot];
    struct record record;
    uint8_t owner = 0;

    recorder->digests[slot] = 0;
    if (is_used) {
        const struct xl_entry entry = ledger_read(recorder->limiter, slot);

        recorder->digests[slot] = digest_of(pass, &entry);
        if (record_of_entry(recorder->snapshot.compiled, ledger_table_of(recorder->limiter, slot),
                            &entry, &record) &&
            record.rule < XL_MAX_RULES && pass->rules >> record.rule & 1)
            owner = record.rule + 1;
    }
    if (former && former != owner && !is_retired(recorder, former - 1))
        journal_add(&pass->writers[former - 1], slot, NULL);
    if (owner)
        journal_add(&pass->writers[owner - 1], slot, &record);
    recorder->owners[slot] = owner;
}

static void scan_block(struct pass *pass, struct slots block)
{
    const struct recorder *recorder = pass->recorder;
    const struct xl_entry *entries[BLOCK_SLOTS];

    for (uint32_t slot = block.first; slot < block.end; slot++) {
        const bool is_used = slot < XL_TOTAL_SLOTS || ledger_is_used(recorder->limiter, slot);

        entries[slot - block.first] = is_used ? ledger_entry(recorder->limiter, slot) : NULL;
        if (is_used)
            __builtin_prefetch(entries[slot - block.first]);
    }
    for (uint32_t slot = block.first; slot < block.end; slot++) {
        const struct xl_entry *entry = entries[slot - block.first];

        if (recorder->digests[slot] != (entry ? digest_of(pass, entry) : 0))
            note_change(pass, slot, entry);
    }
}

static void scan(struct pass *pass, struct slots slots)
{
    for (uint32_t first = slots.first; first < slots.end; first += BLOCK_SLOTS)
        scan_block(pass, (struct slots){first, xl_min(first + BLOCK_SLOTS, slots.end)});
}

static void pass_close(struct pass *pass)
{
    for (size_t number = 0; number < XL_MAX_RULES; number++) {
        journal_writer_close(&pass->writers[number]);
        free(pass->paths[number]);
    }
}

static enum result add_journal(struct pass *pass, const char *folder, size_t number, bool anew)
{
    const struct limiter *limiter = pass->recorder->limiter;
    const struct xl_policy *policy = pass->recorder->snapshot.compiled;
    const struct xl_rule *rule = &policy->rules[number];

    pass->rules |= 1ULL << number;
    pass->paths[number] = journal_path(folder, rule->name);
    pass->writers[number] =
        journal_writer_of(pass->paths[number], limiter, journal_origin_of(limiter, policy, rule));
    return anew ? journal_begin_anew(&pass->writers[number]) : RESULT_OK;
}

static enum result run_pass(struct recorder *recorder, const char *folder, bool anew)
{
    CLEANUP(pass_close) struct pass pass = {recorder, .seed = limiter_seed(recorder->limiter)};
    const struct xl_policy *policy = recorder->snapshot.compiled;

    for (size_t number = 0; number < policy->rule_count; number++)
        if (rule_is_durable(&policy->rules[number]))
            TRY(add_journal(&pass, folder, number, anew));
    scan(&pass, (struct slots){0, XL_RULE_SLOTS});
    scan(&pass, ledger_slots(recorder->limiter, XL_TABLE_REQUESTS));
    scan(&pass, ledger_slots(recorder->limiter, XL_TABLE_API_KEYS));

    /* Taken after the scan, so that nothing which the scan has seen is read from the log again. */
    const uint64_t place = cluster_place_read(recorder->limiter);

    for (uint64_t left = pass.rules; left; left &= left - 1) {
        const size_t number = __builtin_ctzll(left);
        struct journal_writer *writer = &pass.writers[number];

        if (anew && is_retired(recorder, number))
            continue;
        if (writer->written || writer->error || place != recorder->cluster_place)
            TRY(journal_commit(writer, place));
        *(anew ? &recorder->whole_size : &recorder->added_size) += writer->written;
    }
    recorder->cluster_place = place;
    return RESULT_OK;
}

enum result recorder_store(struct recorder *recorder, const char *folder, int folder_fd)
{
    const bool anew =
        !recorder->digests || recorder->added_size > 2 * recorder->whole_size + LEAST_GROWTH;

    if (anew) {
        const uint32_t slots = ledger_slot_count(recorder->limiter);

        forget_stored(recorder);
        recorder->digests = allocate(slots, sizeof(*recorder->digests));
        recorder->owners = allocate(slots, sizeof(*recorder->owners));
        recorder->whole_size = recorder->added_size = 0;
    }

    enum result result = run_pass(recorder, folder, anew);

    if (result == RESULT_OK && anew && fsync(folder_fd))
        result = FAIL("cannot write %s: %m", folder);
    if (result != RESULT_OK)
        forget_stored(recorder);
    return result;
}

#include "store/mirror.h"

#include "kernel/compile/compiled.h"
#include "kernel/load/request_maps.h"
#include "kernel/state/cluster.h"
#include "kernel/state/ledger.h"
#include "util/memory.h"

enum {
    BLOCK_SLOTS = 128,         /* whose cache misses overlap */
    SHEETS = 2 * XL_MAX_RULES, /* each rule's budgets, and then each rule's bans */
    UNKNOWN_DIGEST = 2,
};

struct pass {
    struct mirror *mirror;
    struct store *store;
    struct xl_seed seed;
    struct origin now;
    unsigned tables;             /* a bit for each that the sheets draw on */
    struct sheet sheets[SHEETS]; /* with an id of 0 if it is not copied */
    bool has_changed[SHEETS];
};

void mirror_forget(struct mirror *mirror)
{
    free(mirror->digests);
    free(mirror->owners);
    mirror->digests = NULL;
    mirror->owners = NULL;
}

bool rule_is_retired(const struct limiter *limiter, const struct xl_policy *policy,
                     const struct xl_rule *rule)
{
    return generation_in_force(limiter) != policy->generation &&
           !rule_with_ledger_id(policy_in_force(limiter), rule->ledger_id);
}

/* Of the entry's first cache line, which every change touches. Always odd. */
static uint32_t digest_of(const struct pass *pass, const struct xl_entry *entry)
{
    const struct xl_usage *usage = &entry->usage;
    const uint64_t key =
        xl_hash(&pass->seed, entry->address.high, entry->address.low, entry->owner);

    return xl_hash(&pass->seed, key ^ usage->at_ms, usage->spent, usage->debt) | 1;
}

/* A forged flood leaves little else, and would fill the store with it each time. */
static bool is_trifle(const struct xl_rule *rule, const struct record *record)
{
    return record->kind == RECORD_BUDGET && rule->unit != XL_REQUESTS && !rule->per_total &&
           rule->limit.capacity > 1 &&
           record->usage.spent <= (rule->unit == XL_BYTES ? rule->limit.capacity / 100 : 1);
}

/* Returns one more than the number of its sheet, or 0 if the entry is not to be kept. */
static uint8_t owner_of(struct pass *pass, uint32_t slot, const struct xl_entry *entry,
                        struct record *record)
{
    struct mirror *mirror = pass->mirror;

    if (!record_of_entry(mirror->policy, ledger_table_of(mirror->limiter, slot), entry, record) ||
        record->rule >= XL_MAX_RULES)
        return 0;

    const size_t number = record->rule + (record->kind == RECORD_BAN ? XL_MAX_RULES : 0);
    const struct xl_rule *rule = &mirror->policy->rules[record->rule];
    struct record left = *record;

    if (!pass->sheets[number].id || (!mirror->trifles && is_trifle(rule, record)) ||
        !record_shift(&left, rule, pass->now.now_ms, pass->now.now_ms, pass->now.utc_ms))
        return 0;
    if (record->kind == RECORD_BAN && rule->per_key == XL_BY_SUBJECT &&
        !subject_names_find(&request_state_of(mirror->limiter)->subjects, record->address,
                            record->ban.subject))
        *record->ban.subject = '\0';
    mirror->trifles -= is_trifle(rule, record);
    mirror->counts.bans += record->kind == RECORD_BAN;
    mirror->counts.budgets += record->kind == RECORD_BUDGET;
    return number + 1;
}

static enum result note_change(struct pass *pass, uint32_t slot, bool is_used)
{
    struct mirror *mirror = pass->mirror;
    const uint8_t former = mirror->owners[slot];
    struct record record;
    uint8_t owner = 0;

    mirror->digests[slot] = 0;
    if (is_used) {
        const struct xl_entry entry = ledger_read(mirror->limiter, slot);

        mirror->digests[slot] = digest_of(pass, &entry);
        owner = owner_of(pass, slot, &entry, &record);
    }
    mirror->owners[slot] = owner;
    /* The entries of a retired rule are swept, which must not be taken for forgiveness. */
    if (former && former != owner && pass->sheets[former - 1].id &&
        !rule_is_retired(mirror->limiter, mirror->policy, &pass->sheets[former - 1].rule)) {
        pass->has_changed[former - 1] = true;
        TRY(row_drop(pass->store, &pass->sheets[former - 1], slot));
    }
    if (!owner)
        return RESULT_OK;
    pass->has_changed[owner - 1] = true;
    return row_put(pass->store, &pass->sheets[owner - 1], slot, &record);
}

static enum result scan_block(struct pass *pass, struct slots block)
{
    const struct mirror *mirror = pass->mirror;
    const struct xl_entry *entries[BLOCK_SLOTS];

    for (uint32_t slot = block.first; slot < block.end; slot++) {
        const bool is_used = slot < XL_TOTAL_SLOTS || ledger_is_used(mirror->limiter, slot);

        entries[slot - block.first] = is_used ? ledger_entry(mirror->limiter, slot) : NULL;
        if (is_used)
            __builtin_prefetch(entries[slot - block.first]);
    }
    for (uint32_t slot = block.first; slot < block.end; slot++) {
        const struct xl_entry *entry = entries[slot - block.first];

        if (mirror->digests[slot] != (entry ? digest_of(pass, entry) : 0))
            TRY(note_change(pass, slot, entry));
    }
    return RESULT_OK;
}

static enum result scan(struct pass *pass, struct slots slots)
{
    for (uint32_t first = slots.first; first < slots.end; first += BLOCK_SLOTS)
        TRY(scan_block(pass, (struct slots){first, xl_min(first + BLOCK_SLOTS, slots.end)}));
    return RESULT_OK;
}

/* The command that retires a rule has the last word on its sheet. */
static enum result open_sheet(struct pass *pass, size_t number)
{
    struct mirror *mirror = pass->mirror;
    const bool of_bans = number >= XL_MAX_RULES;
    const struct xl_rule *rule = &mirror->policy->rules[number % XL_MAX_RULES];
    struct sheet *sheet = &pass->sheets[number];

    if (!((of_bans ? mirror->bans : mirror->budgets) & rule_bit(mirror->policy, rule)) ||
        (!of_bans && !rule_holds_budget(mirror->policy, rule)) ||
        rule_is_retired(mirror->limiter, mirror->policy, rule))
        return RESULT_OK;
    pass->tables |= of_bans ? 1 << XL_TABLE_BANS
                            : 1 << xl_table_of(rule->unit, XL_KEY_IPV4) |
                                  1 << xl_table_of(rule->unit, XL_KEY_API);
    *sheet = sheet_of(mirror->limiter, mirror->policy, rule, of_bans);
    TRY(sheet_find(pass->store, sheet));
    if (sheet->id)
        return RESULT_OK;
    mirror_forget(mirror);
    return sheet_put(pass->store, sheet);
}

static bool is_scanned(const struct pass *pass, uint32_t slot)
{
    const struct limiter *limiter = pass->mirror->limiter;

    return slot < XL_TOTAL_SLOTS || (slot < ledger_slot_count(limiter) &&
                                     pass->tables >> ledger_table_of(limiter, slot) & 1);
}

/* Has the scan look at each slot that the store has a row for. A resize has moved them all. */
static enum result learn_rows(struct pass *pass, size_t number)
{
    struct mirror *mirror = pass->mirror;
    const struct sheet *sheet = &pass->sheets[number];
    sqlite3_stmt *row;

    TRY(store_query(pass->store, &row, "SELECT slot FROM records WHERE sheet = ?", "n", sheet->id));
    while (row) {
        const uint64_t slot = column_number(row, 0);

        if (slot <= UINT32_MAX && is_scanned(pass, slot) && !mirror->owners[slot]) {
            mirror->owners[slot] = number + 1;
            mirror->digests[slot] = UNKNOWN_DIGEST;
        } else {
            TRY(row_drop(pass->store, sheet, slot));
        }
        TRY(store_next(pass->store, &row));
    }
    return RESULT_OK;
}

static enum result learn_store(struct pass *pass)
{
    struct mirror *mirror = pass->mirror;
    const uint32_t slots = ledger_slot_count(mirror->limiter);

    mirror->digests = allocate(slots, sizeof(*mirror->digests));
    mirror->owners = allocate(slots, sizeof(*mirror->owners));
    for (size_t number = 0; number < SHEETS; number++)
        if (pass->sheets[number].id)
            TRY(learn_rows(pass, number));
    return RESULT_OK;
}

enum result mirror_pass(struct mirror *mirror, struct store *store)
{
    const struct limiter *limiter = mirror->limiter;
    struct pass pass = {mirror, store, limiter_seed(limiter), origin_of(limiter), .tables = 0};

    for (size_t number = 0; number < SHEETS; number++)
        if (number % XL_MAX_RULES < mirror->policy->rule_count)
            TRY(open_sheet(&pass, number));
    if (!mirror->digests)
        TRY(learn_store(&pass));
    TRY(scan(&pass, (struct slots){0, XL_TOTAL_SLOTS}));
    for (enum xl_table table = 0; table < XL_TABLES; table++)
        if (pass.tables >> table & 1)
            TRY(scan(&pass, ledger_slots(limiter, table)));

    /* Taken after the scan, so that nothing which the scan has seen is read from the log again. */
    const uint64_t place = cluster_place_read(limiter);

    for (size_t number = 0; number < SHEETS; number++) {
        pass.sheets[number].cluster_place = place;
        if (pass.sheets[number].id && (pass.has_changed[number] || place != mirror->cluster_place))
            TRY(sheet_put(store, &pass.sheets[number]));
    }
    mirror->cluster_place = place;
    return RESULT_OK;
}

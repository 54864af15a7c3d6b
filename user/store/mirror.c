#include "store/mirror.h"

#include "kernel/compile/compiled.h"
#include "kernel/load/request_maps.h"
#include "kernel/state/cluster.h"
#include "kernel/state/ledger.h"
#include "util/memory.h"

enum {
    SHEETS = 2 * XL_MAX_RULES, /* each rule's budgets, and then each rule's bans */
};

/* PAGE_RECORDS slots of the ledger. Each sheet has what is its own of them in the page of that
 * number. */
struct stored_block {
    uint64_t digest;              /* the sum of its entries' */
    uint64_t sheets[SHEETS / 64]; /* those that have such a page */
};

struct pass {
    struct mirror *mirror;
    struct store *store;
    struct xl_seed seed;
    struct origin now;
    unsigned tables;             /* a bit for each that the sheets draw on */
    struct sheet sheets[SHEETS]; /* with an id of 0 if it is not copied */
    bool has_changed[SHEETS];
    struct page page;
};

void mirror_forget(struct mirror *mirror)
{
    free(mirror->blocks);
    mirror->blocks = NULL;
}

bool rule_is_retired(const struct limiter *limiter, const struct xl_policy *policy,
                     const struct xl_rule *rule)
{
    return generation_in_force(limiter) != policy->generation &&
           !rule_with_ledger_id(policy_in_force(limiter), rule->ledger_id);
}

/* Of the entry's first cache line, which every change touches. */
static uint64_t digest_of(const struct pass *pass, const struct xl_entry *entry)
{
    const struct xl_usage *usage = &entry->usage;
    const uint64_t key =
        xl_hash(&pass->seed, entry->address.high, entry->address.low, entry->owner);

    return xl_hash(&pass->seed, key ^ usage->at_ms, usage->spent, usage->debt);
}

/* A forged flood leaves little else, and would fill the store with it each time. */
static bool is_trifle(const struct xl_rule *rule, const struct record *record)
{
    return record->kind == RECORD_BUDGET && rule->unit != XL_REQUESTS && !rule->per_total &&
           rule->limit.capacity > 1 &&
           record->usage.spent <= (rule->unit == XL_BYTES ? rule->limit.capacity / 100 : 1);
}

/* Returns the number of its sheet, or SHEETS if the entry is not to be kept. */
static uint8_t owner_of(struct pass *pass, enum xl_table table, const struct xl_entry *entry,
                        struct record *record)
{
    struct mirror *mirror = pass->mirror;

    if (!record_of_entry(mirror->policy, table, entry, record) || record->rule >= XL_MAX_RULES)
        return SHEETS;

    const size_t number = record->rule + (record->kind == RECORD_BAN ? XL_MAX_RULES : 0);
    const struct xl_rule *rule = &mirror->policy->rules[record->rule];
    struct record left = *record;

    if (!pass->sheets[number].id || (!mirror->trifles && is_trifle(rule, record)) ||
        !record_shift(&left, rule, pass->now.now_ms, pass->now.now_ms, pass->now.utc_ms))
        return SHEETS;
    if (record->kind == RECORD_BAN && rule->per_key == XL_BY_SUBJECT &&
        !subject_names_find(&request_state_of(mirror->limiter)->subjects, record->address,
                            record->ban.subject))
        *record->ban.subject = '\0';
    mirror->trifles -= is_trifle(rule, record);
    mirror->counts.bans += record->kind == RECORD_BAN;
    mirror->counts.budgets += record->kind == RECORD_BUDGET;
    return number;
}

static enum result store_block(struct pass *pass, uint32_t number, const uint32_t slots[],
                               size_t count)
{
    const struct mirror *mirror = pass->mirror;
    const enum xl_table table = ledger_table_of(mirror->limiter, number * PAGE_RECORDS);
    struct stored_block *block = &mirror->blocks[number];
    struct record records[PAGE_RECORDS];
    uint8_t owners[PAGE_RECORDS];

    for (size_t i = 0; i < count; i++) {
        const struct xl_entry entry = ledger_read(mirror->limiter, slots[i]);

        owners[i] = owner_of(pass, table, &entry, &records[i]);
        if (owners[i] < SHEETS)
            block->sheets[owners[i] / 64] |= 1ULL << owners[i] % 64;
    }
    for (size_t word = 0; word < ARRAY_SIZE(block->sheets); word++) {
        for (uint64_t left = block->sheets[word]; left; left &= left - 1) {
            const size_t owner = word * 64 + __builtin_ctzll(left);
            const struct sheet *sheet = &pass->sheets[owner];

            /* The entries of a retired rule are swept, which must not be taken for forgiveness. */
            if (!sheet->id || rule_is_retired(mirror->limiter, mirror->policy, &sheet->rule))
                continue;
            for (size_t i = 0; i < count; i++)
                if (owners[i] == owner)
                    page_add(&pass->page, &records[i]);
            block->sheets[word] &= pass->page.count ? ~0ULL : ~(left & -left);
            pass->has_changed[owner] = true;
            TRY(page_put(pass->store, sheet, number, &pass->page));
        }
    }
    return RESULT_OK;
}

/* The digest comes first, so a change that the page misses shows in the next pass. */
static enum result scan_block(struct pass *pass, uint32_t number)
{
    const struct limiter *limiter = pass->mirror->limiter;
    const uint32_t first = number * PAGE_RECORDS;
    const __u16 *tags = ledger_tag(limiter, first);
    const struct xl_entry *entries[PAGE_RECORDS];
    uint32_t slots[PAGE_RECORDS];
    uint64_t digest = 0;
    size_t count = 0;

    for (uint32_t i = 0; i < PAGE_RECORDS; i++) {
        slots[count] = first + i;
        count += first < XL_TOTAL_SLOTS || tags[i];
    }
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(entries[i] = ledger_entry(limiter, slots[i]));
    for (size_t i = 0; i < count; i++)
        digest += digest_of(pass, entries[i]);
    if (digest == pass->mirror->blocks[number].digest)
        return RESULT_OK;
    pass->mirror->blocks[number].digest = digest;
    for (size_t i = 0; i < count; i++)
        ledger_prefetch_entry(entries[i]);
    return store_block(pass, number, slots, count);
}

static enum result scan(struct pass *pass, struct slots slots)
{
    for (uint32_t first = slots.first; first < slots.end; first += PAGE_RECORDS)
        TRY(scan_block(pass, first / PAGE_RECORDS));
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

static bool is_scanned(const struct pass *pass, uint64_t slot)
{
    const struct limiter *limiter = pass->mirror->limiter;

    return slot < (size_t)XL_TOTAL_SLOTS || (slot < ledger_slot_count(limiter) &&
                                             pass->tables >> ledger_table_of(limiter, slot) & 1);
}

/* Each page is taken for changed. The limiter may have had another size when it was written. */
static enum result learn_pages(struct pass *pass, size_t owner)
{
    const struct sheet *sheet = &pass->sheets[owner];
    sqlite3_stmt *row;

    TRY(store_query(pass->store, &row, "SELECT id" PAGES_OF_SHEET, "n", sheet->id));
    while (row) {
        const uint32_t number = column_number(row, 0);

        if (is_scanned(pass, (uint64_t)number * PAGE_RECORDS)) {
            pass->mirror->blocks[number].sheets[owner / 64] |= 1ULL << owner % 64;
            pass->mirror->blocks[number].digest = 1;
        } else {
            TRY(page_put(pass->store, sheet, number, &pass->page));
        }
        TRY(store_next(pass->store, &row));
    }
    return RESULT_OK;
}

static enum result learn_store(struct pass *pass)
{
    struct mirror *mirror = pass->mirror;

    mirror->blocks =
        allocate(ledger_slot_count(mirror->limiter) / PAGE_RECORDS, sizeof(*mirror->blocks));
    for (size_t number = 0; number < SHEETS; number++)
        if (pass->sheets[number].id)
            TRY(learn_pages(pass, number));
    return RESULT_OK;
}

enum result mirror_pass(struct mirror *mirror, struct store *store)
{
    const struct limiter *limiter = mirror->limiter;
    struct pass pass = {mirror, store, limiter_seed(limiter), origin_of(limiter), .tables = 0};

    for (size_t number = 0; number < SHEETS; number++)
        if (number % XL_MAX_RULES < mirror->policy->rule_count)
            TRY(open_sheet(&pass, number));
    if (!mirror->blocks)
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

#include "store/checkpoint.h"

#include <string.h>

#include "kernel/compile/compiled.h"
#include "kernel/state/hand_bans.h"
#include "store/release_0_2.h"
#include "util/memory.h"

enum {
    SHORTEST_KEPT_MS = 60000,
    MOST_TRIFLES = 10000,
};

static enum result put_holds(const struct limiter *limiter, struct store *store,
                             const struct holds *holds)
{
    for (size_t i = 0; i < holds->count; i++)
        TRY(hold_put(store, limiter_loaded_utc_ms(limiter), &holds->items[i]));
    return RESULT_OK;
}

enum result checkpoint_hand_bans(const struct limiter *limiter, struct store *store, size_t *count)
{
    CLEANUP(holds_free) struct holds holds = {0};
    const struct origin now = origin_of(limiter);
    sqlite3_stmt *row;

    TRY(origin_put(store, now));
    TRY(store_run(store,
                  "UPDATE limiters SET bans_serial = ?1 WHERE id = ?2 AND bans_serial IS NOT ?1",
                  "nn", hand_bans_serial(limiter), now.id));
    if (sqlite3_changes(store->database.handle)) {
        TRY(hand_bans_in_force(limiter, &holds));
        holds_sort(&holds);
        TRY(store_run(store, "DELETE FROM hand_bans WHERE limiter = ?", "n", now.id));
        TRY(put_holds(limiter, store, &holds));
    }
    TRY(store_run(store, "DELETE FROM hand_bans WHERE limiter = ? AND end_ms BETWEEN 0 AND ?", "nn",
                  now.id, now.now_ms));
    TRY(store_query(store, &row, "SELECT count(*) FROM hand_bans WHERE limiter = ?", "n", now.id));
    *count += column_number(row, 0);
    return RESULT_OK;
}

static bool is_same_store(const char *a, const char *b)
{
    return a && b && (!strcmp(a, b) || is_same_file(a, b));
}

/* Quotas wait for their rule. */
static enum result drop_former_sheets(const struct mirror *mirror, struct store *store)
{
    CLEANUP(sheets_free) struct sheets sheets = {0};

    TRY(sheets_read(store, &sheets));
    for (const struct sheet *sheet = sheets.items; sheet < sheets.items + sheets.count; sheet++) {
        const struct xl_rule *rule = sheet_rule(sheet, mirror->policy);
        const uint64_t kept = sheet->kind == SHEET_BANS ? mirror->bans : mirror->budgets;

        if (sheet->kind != SHEET_QUOTAS &&
            sheet->origin.id == limiter_loaded_utc_ms(mirror->limiter) &&
            !(rule && sheet_mirrors(sheet, mirror->limiter, rule) &&
              kept & rule_bit(mirror->policy, rule)))
            TRY(sheet_drop(store, sheet));
    }
    return RESULT_OK;
}

enum result checkpoint_write(const struct limiter *limiter, struct store *store, bool with_quotas,
                             struct backup_counts *counts)
{
    const struct xl_policy *policy = policy_in_force(limiter);
    CLEANUP(mirror_forget) struct mirror mirror = {limiter, policy, .trifles = MOST_TRIFLES};
    AUTO_FREE char *served = store_path_for_quotas(limiter);

    with_quotas &=
        !served || (is_same_store(served, store->database.path) && !store_is_claimed(served));
    for (size_t number = 0; number < policy->rule_count; number++) {
        const struct xl_rule *rule = &policy->rules[number];

        if (rule_is_durable(rule) ? with_quotas : rule->limit.period_ms >= SHORTEST_KEPT_MS)
            mirror.budgets |= 1ULL << number;
        if (rule->ban_ms >= SHORTEST_KEPT_MS)
            mirror.bans |= policy->banning & 1ULL << number;
    }
    TRY(store_prune(store, limiter_utc_ms(limiter)));
    TRY(drop_former_sheets(&mirror, store));
    TRY(mirror_pass(&mirror, store));
    *counts = mirror.counts;
    return checkpoint_hand_bans(limiter, store, &counts->bans);
}

/* If the store had all the bans before, it has now. */
static enum result commit_change(const struct limiter *limiter, struct store *store,
                                 uint64_t serial)
{
    TRY(store_run(store,
                  "UPDATE limiters SET bans_serial = ?1"
                  " WHERE id = ?2 AND bans_serial = ?3 AND ?1 != ?3",
                  "nnn", hand_bans_serial(limiter), limiter_loaded_utc_ms(limiter), serial));
    return store_commit(store, limiter);
}

void checkpoint_bans(const struct limiter *limiter, uint64_t serial, const struct holds *bans)
{
    CLEANUP(store_close) struct store store = {0};
    AUTO_FREE char *path = store_path_for_bans(limiter);

    if (path && (store_begin_writing(path, &store) ?: put_holds(limiter, &store, bans)
                                                          ?: commit_change(limiter, &store, serial)))
        warning("the ban holds, but would not outlast a crash: %s", error_message());
}

static enum result release(const struct limiter *limiter, struct store *store, const char *holder,
                           const struct prefix *target)
{
    TRY(import_backup(limiter, store));
    if (!target)
        return store_run(store, "DELETE FROM hand_bans WHERE holder = ?", "t", holder);
    return store_run(store,
                     "DELETE FROM hand_bans"
                     " WHERE (family, target, target_length, holder) = (?, ?, ?, ?)",
                     "iait", target->family, target->address, target->length, holder);
}

void checkpoint_release(const struct limiter *limiter, uint64_t serial, const char *holder,
                        const struct prefix *target)
{
    CLEANUP(store_close) struct store store = {0};
    AUTO_FREE char *path = store_path_for_bans(limiter);

    if (path && (store_begin_writing(path, &store) ?: release(limiter, &store, holder, target)
                                                          ?: commit_change(limiter, &store, serial)))
        warning("the ban may come back after a crash: %s", error_message());
}

struct pardoning {
    struct pardon pardon;
    struct store *store;
    const struct sheet *sheet;
    size_t count;
};

static enum result drop_forgiven(uint32_t number, struct record *records, size_t count, void *state)
{
    struct pardoning *pardoning = state;
    struct page page;

    page.count = page.size = 0;
    for (const struct record *record = records; record < records + count; record++)
        if (record->kind == RECORD_CREDIT ||
            !pardoning->pardon.is_forgiven(record_subject(record), pardoning->pardon.state))
            page_add(&page, record);
    pardoning->count += count - page.count;
    return page.count == count ? RESULT_OK
                               : page_put(pardoning->store, pardoning->sheet, number, &page);
}

/* A daemon remembers what it has written, and drops for itself what has left the limiter. */
static bool is_left_to_daemon(const struct limiter *limiter, const struct store *store,
                              const struct sheet *sheet)
{
    const struct xl_rule *rule = sheet_rule(sheet, policy_in_force(limiter));

    return sheet->kind == SHEET_QUOTAS && rule && sheet_mirrors(sheet, limiter, rule) &&
           store_is_claimed(store->database.path);
}

static enum result pardon_in(const char *path, const struct limiter *limiter, uint64_t serial,
                             struct pardon pardon, size_t *count)
{
    CLEANUP(store_close) struct store store = {0};
    CLEANUP(sheets_free) struct sheets sheets = {0};
    struct pardoning pardoning = {pardon, &store, .count = 0};

    TRY(store_begin_writing(path, &store));
    TRY(import_backup(limiter, &store));
    TRY(import_journals(limiter, &store));
    TRY(sheets_read(&store, &sheets));
    for (size_t i = 0; i < sheets.count; i++) {
        const struct sheet *sheet = pardoning.sheet = &sheets.items[i];

        if (!sheet->rule.per_total && !sheet->rule.per_destination &&
            !is_left_to_daemon(limiter, &store, sheet))
            TRY(pages_visit(&store, sheet, drop_forgiven, &pardoning));
    }
    if (pardon.prefix) {
        const struct range range = prefix_range(*pardon.prefix);

        TRY(store_run(&store,
                      "DELETE FROM hand_bans"
                      " WHERE family = ? AND target BETWEEN ? AND ? AND prefix_length >= ?",
                      "iaai", range.family, range.first, range.last, pardon.prefix->length));
    }
    *count += pardoning.count;
    return commit_change(limiter, &store, serial);
}

size_t checkpoint_pardon(const struct limiter *limiter, uint64_t serial, struct pardon pardon)
{
    AUTO_FREE char *of_bans = store_path_for_bans(limiter);
    AUTO_FREE char *of_quotas = store_path_for_quotas(limiter);
    size_t count = 0;

    if (of_bans && pardon_in(of_bans, limiter, serial, pardon, &count) != RESULT_OK)
        warning("what was lifted or cleared may come back: %s", error_message());
    if (of_quotas && !is_same_store(of_bans, of_quotas) &&
        pardon_in(of_quotas, limiter, serial, pardon, &count) != RESULT_OK)
        warning("what was spent may come back: %s", error_message());
    return count;
}

enum result checkpoint_mark_unloaded(const char *path, uint64_t limiter_id)
{
    CLEANUP(store_close) struct store store = {0};

    if (access(path, F_OK) != 0)
        return RESULT_OK;

    const enum result result =
        store_begin_writing(path, &store)
            ?: store_run(&store, "UPDATE limiters SET unloaded = 1 WHERE id = ?", "n", limiter_id)
            ?: store_commit(&store, NULL);

    /* It is set aside only once a restore has had what it can still give. */
    store.is_corrupt = false;
    return result;
}

enum result checkpoint_drop_unloaded(const char *path)
{
#define OF_UNLOADED " WHERE limiter IN (SELECT id FROM limiters WHERE unloaded)"
    CLEANUP(store_close) struct store store = {0};

    if (access(path, F_OK) != 0)
        return RESULT_OK;
    TRY(store_begin_writing(path, &store));
    TRY(store_run(&store, "DELETE FROM hand_bans" OF_UNLOADED, ""));
    TRY(store_run(&store,
                  "DELETE FROM records"
                  " WHERE sheet IN (SELECT id FROM sheets" OF_UNLOADED " AND kind != ?)",
                  "i", SHEET_QUOTAS));
    TRY(store_run(&store, "DELETE FROM sheets" OF_UNLOADED " AND kind != ?", "i", SHEET_QUOTAS));
    return store_commit(&store, NULL);
}

#include "store/restore.h"

#include <string.h>

#include "kernel/load/request_maps.h"
#include "kernel/state/credits.h"
#include "kernel/state/hand_bans.h"
#include "kernel/state/imports.h"
#include "usage/credits.h"
#include "util/memory.h"

struct restoration restoration_of(const struct limiter *limiter, const struct snapshot *snapshot,
                                  int importer)
{
    return (struct restoration){limiter, snapshot, importer,
                                .room = key_room_of(limiter, snapshot->written)};
}

void restoration_close(struct restoration *restoration)
{
    key_room_report(&restoration->room);
    key_room_free(&restoration->room);
    bans_free(&restoration->orphans);
}

struct sheet_visit {
    struct restoration *restoration;
    const struct sheet *sheet;
    const struct xl_rule *heir; /* the rule of its name, or NULL */
    bool fits;
    struct origin now;
    uint64_t then_ms; /* what the sheet's clock would read now */
    size_t left_out;
};

static enum result put(const struct sheet_visit *visit, struct record *record)
{
    const struct restoration *restoration = visit->restoration;

    record->rule = visit->heir - restoration->snapshot->compiled->rules;
    return record_put_under(restoration->limiter, restoration->importer, restoration->snapshot,
                            record, NULL);
}

/* As in a change of policy, a ban on all traffic that its rule cannot keep becomes one by hand. */
static enum result restore_ban(struct sheet_visit *visit, struct record *record)
{
    struct restoration *restoration = visit->restoration;
    const struct xl_policy *policy = restoration->snapshot->compiled;
    const struct ban ban = {
        .subject = record_subject(record),
        .end_ms = end_shifted(record->ban.end_ms, visit->then_ms, visit->now.now_ms),
        .start_utc_ms = record->ban.start_utc_ms,
        .rule = &visit->sheet->rule,
        .covers_all = visit->sheet->bans_all,
    };

    if (!ban.end_ms)
        return RESULT_OK;
    if (visit->heir && (policy->banning & rule_bit(policy, visit->heir)) &&
        rule_can_keep_ban(visit->heir, ban.subject)) {
        restoration->counts.bans++;
        record->ban.end_ms = ban.end_ms;
        if (*record->ban.subject)
            subject_names_put(&request_state_of(restoration->limiter)->subjects, record->address,
                              record->ban.subject, ban.end_ms);
        return put(visit, record);
    }
    if (ban_outlives_rule(&ban)) {
        restoration->counts.bans++;
        APPEND(restoration->orphans.items, restoration->orphans.count, ban);
    } else {
        visit->left_out++;
    }
    return RESULT_OK;
}

static enum result restore_usage(struct sheet_visit *visit, struct record *record)
{
    if (!visit->fits) {
        visit->left_out += record->kind == RECORD_BUDGET;
        return RESULT_OK;
    }
    if (!record_shift(record, visit->heir, visit->then_ms, visit->now.now_ms, visit->now.utc_ms) ||
        !key_room_take(&visit->restoration->room, visit->heir, record))
        return RESULT_OK;
    visit->restoration->counts.budgets += record->kind == RECORD_BUDGET;
    return put(visit, record);
}

static enum result restore_page(uint32_t number __attribute__((unused)), struct record *records,
                                size_t count, void *state)
{
    struct sheet_visit *visit = state;

    for (size_t i = 0; visit->fits && i < count; i++)
        ledger_prefetch_place(visit->restoration->limiter,
                              ledger_budget_place(visit->restoration->limiter, visit->heir,
                                                  record_subject(&records[i])));
    for (size_t i = 0; i < count; i++)
        TRY((visit->sheet->kind == SHEET_BANS ? restore_ban : restore_usage)(visit, &records[i]));
    return RESULT_OK;
}

enum result restore_sheet(struct restoration *restoration, struct store *store,
                          const struct sheet *sheet, size_t *left_out)
{
    const struct xl_rule *heir = sheet_rule(sheet, restoration->snapshot->compiled);
    const struct origin now = origin_of(restoration->limiter);
    struct sheet_visit visit = {restoration, sheet,
                                heir,        heir && sheet_fits(sheet, heir),
                                now,         .then_ms = origin_time(sheet->origin, now.utc_ms)};

    TRY(pages_visit(store, sheet, restore_page, &visit));
    *left_out += visit.left_out;
    return RESULT_OK;
}

static enum result restore_hand_bans(struct restoration *restoration, struct store *store,
                                     enum restore_source source)
{
    const struct origin now = origin_of(restoration->limiter);
    CLEANUP(holds_free) struct holds present = {0};
    CLEANUP(holds_free) struct holds stored = {0};
    size_t kept = 0;

    if (holds_fetch(store, source == RESTORE_BACKUP ? UINT64_MAX : now.id, now, &stored) !=
            RESULT_OK &&
        !store->is_corrupt)
        return RESULT_FAILED;
    if (!stored.count)
        return RESULT_OK;
    restoration->counts.bans += stored.count;
    TRY(hand_bans_in_force(restoration->limiter, &present));
    holds_sort(&present);
    for (const struct hold *hold = stored.items; hold < stored.items + stored.count; hold++) {
        const struct hold *same =
            present.count ? bsearch(hold, present.items, present.count, sizeof(*hold), hold_compare)
                          : NULL;

        if (!same || hold->terms.end_ms > same->terms.end_ms)
            stored.items[kept++] = *hold;
    }
    stored.count = kept;
    return hand_bans_change(restoration->limiter, &stored);
}

static enum result restore_or_warn(struct restoration *restoration, struct store *store,
                                   const struct sheet *sheet, enum restore_source source)
{
    const struct xl_rule *heir = sheet_rule(sheet, restoration->snapshot->compiled);
    const bool waits = source != RESTORE_BACKUP && sheet->kind == SHEET_QUOTAS;
    size_t left_out = 0;

    if (waits && !(heir && sheet_fits(sheet, heir)))
        return RESULT_OK;
    TRY(restore_sheet(restoration, store, sheet, &left_out));
    if (left_out)
        warning("rule '%s' %s, so %zu of its %s were left out", sheet->rule.name,
                heir ? "has changed" : "is not in the policy", left_out,
                sheet->kind == SHEET_BANS ? "bans" : "budgets");
    if (waits || source == RESTORE_BACKUP || (source == RESTORE_STORE && left_out) ||
        store->is_corrupt)
        return RESULT_OK;
    return sheet_drop(store, sheet);
}

enum result restore_all(const struct limiter *limiter, struct store *store,
                        enum restore_source source, struct backup_counts *counts)
{
    const uint64_t own = limiter_loaded_utc_ms(limiter);
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    CLEANUP(sheets_free) struct sheets sheets = {0};
    AUTO_CLOSE int importer = -1;

    TRY(importer_load(limiter, &importer));
    TRY(snapshot_take(limiter, SNAPSHOT_KEYS, &snapshot));

    CLEANUP(restoration_close)
    struct restoration restoration = restoration_of(limiter, &snapshot, importer);

    TRY(restore_hand_bans(&restoration, store, source));
    *counts = restoration.counts;
    TRY(sheets_read(store, &sheets));
    for (size_t i = 0; i < sheets.count; i++)
        if (source == RESTORE_BACKUP || sheets.items[i].origin.id != own)
            TRY(restore_or_warn(&restoration, store, &sheets.items[i], source));
    TRY(bans_adopt(limiter, &restoration.orphans));
    *counts = restoration.counts;
    return source == RESTORE_BACKUP
               ? RESULT_OK
               : store_run(store, "DELETE FROM hand_bans WHERE limiter != ?", "n", own);
}

struct crediting {
    const struct limiter *limiter;
    const struct xl_policy *compiled;
    uint64_t rules;
};

static void put_credit(const struct stored_credit *credit, void *state)
{
    struct crediting *crediting = state;
    const struct xl_rule *rule = rule_with_budget(crediting->compiled, credit->budget);

    if (rule && rule->per_key &&
        crediting->rules & rules_sharing_budget(crediting->compiled, rule) &&
        rule->limit.period_ms == credit->period_ms)
        credit_put(crediting->limiter, rule, subject_of_digest(credit->subject),
                   (struct top_up){credit->total, credit->end_utc_ms});
}

enum result restore_credits(const struct limiter *limiter, const struct xl_policy *compiled,
                            uint64_t rules, const char *state_dir)
{
    struct crediting crediting = {limiter, compiled, rules};

    return credits_visit(state_dir, limiter_utc_ms(limiter), put_credit, &crediting);
}

/* The caller's thread restores, and only then lets the writer record, which drops what is back. */
#include "quota/keeper.h"

#include <pthread.h>
#include <stdatomic.h>

#include "kernel/change/find.h"
#include "kernel/state/cluster.h"
#include "kernel/state/events.h"
#include "report/figures.h"
#include "store/release_0_2.h"
#include "store/restore.h"
#include "usage/writer.h"
#include "util/memory.h"
#include "util/uptime.h"

enum {
    RETRY_MS = 1000,
    DAMAGE_SHOWN_MS = 3600 * 1000, /* long enough for an alert to reach someone */
};

struct quota_store {
    struct view *view;
    char *state_dir;
    struct writer *writer;
    atomic_bool is_failing;
    _Atomic uint64_t damage_shown_ms; /* until when damage counts as a failure */

    uint64_t serial;     /* of the view, when it was last followed */
    uint64_t retry_ms;   /* when to try that again; 0 if it went well */
    uint32_t settled_id; /* of the control map, if its rules are all known and being recorded */
    uint32_t credited[XL_MAX_RULES]; /* the ledger ids of the rules that have their credits back */
    size_t credited_count;

    /* Over the rest, and the store. The writer changes only what is its own. */
    pthread_mutex_t lock;
    char *path; /* of the store, once it is claimed against other daemons */
    int claim;
    uint64_t loaded_utc_ms;       /* of the limiter that the known rules are of */
    uint32_t known[XL_MAX_RULES]; /* the ledger ids of the rules that have their spending back */
    size_t known_count;

    /* The writer's own hold on the limiter and the policy. NULL while there is nothing to record.
     */
    struct limiter *limiter;
    struct snapshot snapshot;
    struct mirror mirror;
};

static void report(struct quota_store *store, enum result result)
{
    const bool failed = result != RESULT_OK,
               was_failing = atomic_exchange(&store->is_failing, failed);

    if (failed && !was_failing)
        warning("quotas would not outlast a reboot: %s", error_message());
    if (!failed && was_failing)
        fputs("quotas are being stored again\n", stderr);
}

static void stop_recording(struct quota_store *store)
{
    mirror_forget(&store->mirror);
    snapshot_free(&store->snapshot);
    limiter_close(&store->limiter);
    store->snapshot = (struct snapshot){0};
    store->limiter = NULL;
}

static uint64_t durable_rules(const struct xl_policy *policy)
{
    uint64_t rules = 0;

    for (size_t number = 0; number < policy->rule_count; number++)
        rules |= (uint64_t)rule_is_durable(&policy->rules[number]) << number;
    return rules;
}

static bool is_known(const struct quota_store *store, const struct xl_rule *rule)
{
    for (size_t i = 0; i < store->known_count; i++)
        if (store->known[i] == rule->ledger_id)
            return true;
    return false;
}

/* Of the durable ones. */
static uint64_t unknown_rules(const struct quota_store *store, const struct xl_policy *policy)
{
    uint64_t rules = durable_rules(policy);

    for (size_t number = 0; number < policy->rule_count; number++)
        rules &= ~((uint64_t)is_known(store, &policy->rules[number]) << number);
    return rules;
}

static bool has_known_rules(const struct quota_store *store, const struct xl_policy *policy)
{
    return !unknown_rules(store, policy) &&
           (size_t)__builtin_popcountll(durable_rules(policy)) == store->known_count;
}

/* Moves on to the policy in force, unless that has other durable rules. */
static void follow_policy(struct quota_store *store)
{
    CLEANUP(snapshot_free) struct snapshot next = {0};
    const struct snapshot previous = store->snapshot;

    if (generation_in_force(store->limiter) == previous.generation ||
        snapshot_take(store->limiter, SNAPSHOT_COMPILED, &next) != RESULT_OK ||
        !has_known_rules(store, next.compiled))
        return;
    store->snapshot = next;
    next = previous;
    mirror_forget(&store->mirror);
}

/* The rule of the policy for which a sheet has been waiting, or NULL. */
static const struct xl_rule *heir_of(const struct sheet *sheet, const struct limiter *limiter,
                                     const struct xl_policy *policy)
{
    const struct xl_rule *rule = sheet_rule(sheet, policy);

    return sheet->kind == SHEET_QUOTAS && rule && sheet_fits(sheet, rule) &&
                   !sheet_mirrors(sheet, limiter, rule)
               ? rule
               : NULL;
}

/* They have been put back, and this transaction has them under the rules in force. */
static enum result drop_restored(const struct quota_store *store, struct store *file)
{
    CLEANUP(sheets_free) struct sheets sheets = {0};

    TRY(sheets_read(file, &sheets));
    if (generation_in_force(store->limiter) != store->snapshot.generation ||
        !limiter_is_current(store->limiter))
        return RESULT_OK;
    for (size_t i = 0; i < sheets.count; i++)
        if (heir_of(&sheets.items[i], store->limiter, store->snapshot.compiled))
            TRY(sheet_drop(file, &sheets.items[i]));
    return RESULT_OK;
}

static enum result write_changes(struct quota_store *store, struct store *file)
{
    struct mirror *mirror = &store->mirror;
    const bool is_first = !mirror->blocks;

    mirror->limiter = store->limiter;
    mirror->policy = store->snapshot.compiled;
    mirror->budgets = durable_rules(mirror->policy);
    TRY(store_begin_writing(store->path, file));
    if (is_first)
        TRY(store_prune(file, limiter_utc_ms(store->limiter)));
    TRY(mirror_pass(mirror, file));
    if (is_first)
        TRY(drop_restored(store, file));
    return store_commit(file, store->limiter);
}

static void note_damage(struct quota_store *store, const struct limiter *limiter,
                        const struct store *file)
{
    if (!file->is_corrupt && !file->damaged_rows)
        return;
    warning("stored quotas were damaged, so some customers may have less counted than they have "
            "spent");
    event_log(limiter, XL_EVENT_POLICY, NULL, 0, "stored quotas were damaged");
    store->damage_shown_ms = uptime_ms() + DAMAGE_SHOWN_MS;
}

static void record(struct quota_store *store)
{
    CLEANUP(store_close) struct store file = {0};

    if (!store->limiter)
        return;
    follow_policy(store);

    const enum result result = write_changes(store, &file);

    if (result != RESULT_OK)
        mirror_forget(&store->mirror);
    note_damage(store, store->limiter, &file);
    report(store, result);
}

/* An unloaded limiter's maps last as long as they are held, so nothing of it is missed. */
static void store_changes(void *argument)
{
    struct quota_store *store = argument;

    pthread_mutex_lock(&store->lock);

    const bool is_gone = store->limiter && !limiter_is_current(store->limiter);

    record(store);
    if (is_gone && !store->is_failing)
        stop_recording(store);
    pthread_mutex_unlock(&store->lock);
}

static enum result claim(struct quota_store *store)
{
    AUTO_FREE char *inside = format_text("%s/", store->state_dir);

    if (store->path)
        return RESULT_OK;
    TRY(create_folders_of(inside));

    AUTO_FREE char *path = store_path(store->view->limiter->pins.path, store->state_dir);

    TRY(store_claim(path, &store->claim));
    store->path = format_text("%s", path);
    return RESULT_OK;
}

/* If so, what was put back may be lost, and the view calls once more when it has caught up. */
static bool is_behind(const struct view *view)
{
    return generation_in_force(view->limiter) != view->snapshot.generation ||
           !limiter_is_current(view->limiter);
}

/* The servers' log is read on from just where the restored budgets had got to. */
static void resume_log(struct view *view, const struct sheet *sheet)
{
    if (sheet->cluster_place < cluster_place_read(view->limiter))
        return;
    __atomic_store_n(cluster_place(view->limiter), sheet->cluster_place, __ATOMIC_RELAXED);
    view->restored_sender = sheet->cluster_sender;
}

static enum result put_back(struct view *view, struct store *file, const struct sheet *sheet)
{
    CLEANUP(restoration_close)
    struct restoration restoration =
        restoration_of(view->limiter, &view->snapshot, view->judge.importer);

    TRY(restore_sheet(&restoration, file, sheet, &(size_t){0}));
    resume_log(view, sheet);

    const size_t budgets = restoration.counts.budgets;
    AUTO_FREE char *news = format_text("restored %s spent budget%s of %s", count_text(budgets).text,
                                       plural(budgets), sheet->rule.name);

    if (budgets) {
        fprintf(stderr, "%s\n", news);
        event_log(view->limiter, XL_EVENT_POLICY, NULL, 0, news);
    }
    return RESULT_OK;
}

static bool has_sheet(const struct sheets *sheets, const struct xl_rule *rule)
{
    for (size_t i = 0; i < sheets->count; i++)
        if (sheet_fits(&sheets->items[i], rule))
            return true;
    return false;
}

static enum result restore_rules(const struct quota_store *store, struct store *file,
                                 uint64_t rules)
{
    struct view *view = store->view;
    const struct xl_policy *policy = view->snapshot.compiled;
    CLEANUP(sheets_free) struct sheets sheets = {0};

    if (journals_lie_beside(store->path)) {
        TRY(store_begin_writing(store->path, file));
        TRY(import_journals(view->limiter, file));
    } else {
        TRY(store_begin_reading(store->path, file));
    }
    TRY(sheets_read(file, &sheets));
    for (const struct sheet *sheet = sheets.items; sheet < sheets.items + sheets.count; sheet++) {
        const struct xl_rule *rule = sheet_rule(sheet, policy);

        if (sheet->kind != SHEET_QUOTAS || !rule || !(rules & rule_bit(policy, rule)))
            continue;
        if (heir_of(sheet, view->limiter, policy))
            TRY(put_back(view, file, sheet));
        else if (sheet->origin.id != store->loaded_utc_ms && !has_sheet(&sheets, rule))
            warning("rule '%s' has another period, algorithm or key than it had, so it counts "
                    "afresh; what was spent comes back with the rule as it was",
                    rule->name);
    }
    return RESULT_OK;
}

/* A corrupt store has given what it can, and is set aside as it is closed. */
static enum result restore_new_rules(struct quota_store *store)
{
    CLEANUP(store_close) struct store file = {0};
    const struct xl_policy *policy = store->view->snapshot.compiled;
    const uint64_t rules = unknown_rules(store, policy);
    const enum result result =
        rules ? claim(store) ?: restore_rules(store, &file, rules) : RESULT_OK;

    note_damage(store, store->view->limiter, &file);
    if (result != RESULT_OK && !file.is_corrupt)
        return result;

    const uint64_t known = durable_rules(policy) & ~(is_behind(store->view) ? rules : 0);

    store->known_count = 0;
    for (uint64_t left = known; left; left &= left - 1)
        store->known[store->known_count++] = policy->rules[__builtin_ctzll(left)].ledger_id;
    return RESULT_OK;
}

/* The store has the credits too, but for the newest and those under short rules. */
static void credit_new_rules(struct quota_store *store)
{
    const struct view *view = store->view;
    const struct xl_policy *policy = view->snapshot.compiled;
    uint64_t new_rules = policy->requests;

    for (size_t i = 0; i < store->credited_count; i++) {
        const struct xl_rule *rule = rule_with_ledger_id(policy, store->credited[i]);

        if (rule)
            new_rules &= ~rule_bit(policy, rule);
    }
    if (new_rules &&
        restore_credits(view->limiter, policy, new_rules, store->state_dir) != RESULT_OK)
        warning("cannot restore credits: %s", error_message());
    if (is_behind(view))
        return;
    store->credited_count = 0;
    for (uint64_t left = policy->requests; left; left &= left - 1)
        store->credited[store->credited_count++] = policy->rules[__builtin_ctzll(left)].ledger_id;
}

static uint32_t control_id(const struct view *view)
{
    return map_id(view->limiter->maps[MAP_CONTROL]);
}

/* If so, nothing is to be put back, and the writer follows by itself. */
static bool keeps_same_rules(const struct quota_store *store)
{
    return has_known_rules(store, store->view->snapshot.compiled) && store->settled_id &&
           store->settled_id == control_id(store->view);
}

static enum result start_recording(struct quota_store *store)
{
    TRY(limiter_open(store->view->pin_dir, ACCESS_READ, &store->limiter));
    TRY(snapshot_take(store->limiter, SNAPSHOT_COMPILED, &store->snapshot));
    return limiter_find_request_maps(store->limiter);
}

static enum result follow(struct quota_store *store)
{
    const struct view *view = store->view;
    const uint64_t loaded_utc_ms = limiter_loaded_utc_ms(view->limiter);

    limiter_note_state_dir(view->limiter, store->state_dir);
    if (loaded_utc_ms != store->loaded_utc_ms) {
        record(store);
        store->known_count = store->credited_count = 0;
        store->loaded_utc_ms = loaded_utc_ms;
    }
    stop_recording(store);
    TRY(restore_new_rules(store));
    if (!store->known_count) {
        store->is_failing = false;
        return RESULT_OK;
    }

    const enum result result = start_recording(store);

    if (result != RESULT_OK || is_behind(view))
        stop_recording(store);
    return result;
}

static enum result follow_between_writes(struct quota_store *store)
{
    pthread_mutex_lock(&store->lock);

    const enum result result = follow(store);

    if (result != RESULT_OK)
        report(store, result);
    pthread_mutex_unlock(&store->lock);
    store->settled_id =
        result == RESULT_OK && !is_behind(store->view) ? control_id(store->view) : 0;
    return result;
}

void quota_store_follow(struct quota_store *store)
{
    const bool is_due = store->retry_ms && uptime_ms() >= store->retry_ms;

    if (!store->view->snapshot.compiled || (store->serial == store->view->serial && !is_due))
        return;

    const enum result result = keeps_same_rules(store) ? RESULT_OK : follow_between_writes(store);

    if (result == RESULT_OK)
        credit_new_rules(store);
    store->serial = store->view->serial;
    store->retry_ms = result == RESULT_OK ? 0 : uptime_ms() + RETRY_MS;
}

bool quota_store_is_failing(const struct quota_store *store)
{
    return store->is_failing || uptime_ms() < store->damage_shown_ms;
}

enum result quota_store_open(const char *state_dir, struct view *view, struct quota_store **store)
{
    struct quota_store *opened = *store = allocate(1, sizeof(*opened));

    opened->view = view;
    opened->state_dir = format_text("%s", state_dir);
    opened->claim = -1;
    pthread_mutex_init(&opened->lock, NULL);
    return writer_start(store_changes, opened, &opened->writer);
}

void quota_store_close(struct quota_store **store)
{
    struct quota_store *closed = *store;

    if (!closed)
        return;
    writer_stop(closed->writer);
    stop_recording(closed);
    close_descriptor(&closed->claim);
    free(closed->state_dir);
    free(closed->path);
    free(closed);
    *store = NULL;
}

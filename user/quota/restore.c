#include "quota/restore.h"

#include "kernel/load/key_room.h"
#include "kernel/state/cluster.h"
#include "kernel/state/credits.h"
#include "kernel/state/events.h"
#include "report/figures.h"
#include "usage/credits.h"
#include "util/memory.h"

/* If UTC has gone back, as on a host that has yet to learn the time, none has passed. */
static enum result put_records(const struct view *view, const struct xl_rule *rule,
                               const struct journal_contents *contents, size_t *budgets)
{
    const uint64_t now_ms = limiter_now_ms(view->limiter), utc_ms = limiter_utc_ms(view->limiter);
    const uint64_t then_ms = contents->time.now_ms + xl_excess(utc_ms, contents->time.utc_ms);
    CLEANUP(key_room_free)
    struct key_room room = key_room_of(view->limiter, view->snapshot.written);
    struct record record;

    for (size_t slot = 0; slot < contents->slots; slot++) {
        if (!journal_record(contents, slot, &record) ||
            !record_shift(&record, rule, then_ms, now_ms, utc_ms) ||
            !key_room_take(&room, rule, &record))
            continue;
        record.rule = rule - view->snapshot.compiled->rules;
        TRY(record_put_under(view->limiter, view->judge.importer, &view->snapshot, &record, NULL));
        *budgets += record.kind == RECORD_BUDGET;
    }
    key_room_report(&room);
    return RESULT_OK;
}

/* The servers' log is read on from just where the restored budgets had got to. */
static void resume_log(struct view *view, const struct journal_origin *origin, uint64_t place)
{
    if (place < cluster_place_read(view->limiter))
        return;
    __atomic_store_n(cluster_place(view->limiter), place, __ATOMIC_RELAXED);
    view->restored_sender = origin->cluster_sender;
}

static void report_restored(const struct limiter *limiter, const struct xl_rule *rule,
                            size_t budgets)
{
    AUTO_FREE char *news = format_text("restored %s spent budget%s of %s", count_text(budgets).text,
                                       plural(budgets), rule->name);

    fprintf(stderr, "%s\n", news);
    event_log(limiter, XL_EVENT_POLICY, NULL, 0, news);
}

static void note_damage(const struct limiter *limiter, const struct xl_rule *rule,
                        struct restored *restored)
{
    AUTO_FREE char *news = format_text("stored quotas of %s were damaged", rule->name);

    event_log(limiter, XL_EVENT_POLICY, NULL, 0, news);
    restored->met_damage = true;
}

static enum result put_journal(struct view *view, const struct xl_rule *rule, const char *path,
                               const struct journal *journal, struct restored *restored)
{
    CLEANUP(journal_contents_free) struct journal_contents contents = {0};
    size_t budgets = 0;

    journal_read(journal, &contents);
    if (contents.damaged_places) {
        warning("%s is damaged in %zu place%s, so some customers may have less counted than they "
                "have spent",
                path, contents.damaged_places, plural(contents.damaged_places));
        note_damage(view->limiter, rule, restored);
    }
    TRY(put_records(view, rule, &contents, &budgets));
    resume_log(view, &journal->origin, contents.cluster_place);
    if (budgets)
        report_restored(view->limiter, rule, budgets);
    return RESULT_OK;
}

static enum result open_or_set_aside(const struct view *view, const struct xl_rule *rule,
                                     const char *path, struct journal *journal,
                                     struct restored *restored)
{
    TRY(journal_open(path, journal));
    if (journal->state != JOURNAL_FOREIGN)
        return RESULT_OK;
    note_damage(view->limiter, rule, restored);
    return folder_set_aside(path);
}

static enum result restore_last_journal(struct view *view, const struct xl_rule *rule,
                                        const char *folder, struct restored *restored)
{
    CLEANUP(journal_close) struct journal journal = {0};
    AUTO_FREE char *path = journal_path(folder, rule->name);

    TRY(open_or_set_aside(view, rule, path, &journal, restored));
    if (journal.state != JOURNAL_SOUND || journal_mirrors(&journal.origin, view->limiter, rule))
        return RESULT_OK;

    AUTO_FREE char *later = waiting_path(folder, &journal.origin);

    if (access(later, F_OK) == 0)
        return folder_shelve(folder, path, &journal.origin);
    if (journal_fits(&journal.origin, rule))
        return put_journal(view, rule, path, &journal, restored);
    warning("rule '%s' has another period, algorithm or key than it had, so it counts afresh; what "
            "was spent comes back with the rule as it was",
            rule->name);
    return folder_shelve(folder, path, &journal.origin);
}

enum result restore_spending(struct view *view, const struct xl_rule *rule, const char *folder,
                             struct restored *restored)
{
    TRY(restore_last_journal(view, rule, folder, restored));

    CLEANUP(paths_free) struct paths paths = folder_waiting(folder, rule->name);

    for (size_t i = 0; i < paths.count; i++) {
        CLEANUP(journal_close) struct journal journal = {0};
        const char *path = paths.items[i];

        TRY(open_or_set_aside(view, rule, path, &journal, restored));
        if (journal.state != JOURNAL_SOUND || !journal_fits(&journal.origin, rule))
            continue;
        TRY(put_journal(view, rule, path, &journal, restored));
        APPEND(restored->waiting.items, restored->waiting.count, format_text("%s", path));
    }
    return RESULT_OK;
}

static enum result not_restored(const char *path)
{
    return FAIL("%s has yet to be restored; start 'xdplimit serve', and do this again", path);
}

enum result check_restored(const struct limiter *limiter, const struct xl_rule *rule,
                           const char *folder)
{
    CLEANUP(paths_free) struct paths paths = folder_waiting(folder, rule->name);
    CLEANUP(journal_close) struct journal last = {0};
    AUTO_FREE char *path = journal_path(folder, rule->name);

    TRY(journal_open(path, &last));
    if (last.state != JOURNAL_MISSING && !journal_mirrors(&last.origin, limiter, rule))
        return not_restored(path);
    for (size_t i = 0; i < paths.count; i++) {
        CLEANUP(journal_close) struct journal journal = {0};

        TRY(journal_open(paths.items[i], &journal));
        if (journal_fits(&journal.origin, rule))
            return not_restored(paths.items[i]);
    }
    return RESULT_OK;
}

struct crediting {
    const struct limiter *limiter;
    const struct xl_policy *compiled;
    uint64_t rules;
};

static void put_credit(const struct stored_credit *credit, void *state)
{
    struct crediting *crediting = state;
    const struct xl_rule *rule = rule_named(crediting->compiled, credit->rule);

    if (rule && rule->per_key && crediting->rules & rule_bit(crediting->compiled, rule) &&
        rule->limit.period_ms == credit->period_ms)
        credit_put(crediting->limiter, rule,
                   (struct subject){credit->subject, XL_KEY_API, XL_API_KEY_BITS},
                   (struct top_up){credit->total, credit->end_utc_ms});
}

enum result restore_credits(const struct limiter *limiter, const struct xl_policy *compiled,
                            uint64_t rules, const char *state_dir)
{
    struct crediting crediting = {limiter, compiled, rules};

    return credits_visit(state_dir, limiter_utc_ms(limiter), put_credit, &crediting);
}

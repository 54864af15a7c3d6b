#include "quota/restore.h"

#include "kernel/load/key_room.h"
#include "kernel/state/cluster.h"
#include "kernel/state/credits.h"
#include "kernel/state/events.h"
#include "kernel/state/journal.h"
#include "report/figures.h"
#include "usage/credits.h"
#include "util/memory.h"

#define ASIDE_SUFFIX ".set-aside"

/* The next journal would take its place. */
static enum result set_aside(const char *path, const char *why)
{
    AUTO_FREE char *aside = format_text("%s" ASIDE_SUFFIX, path);

    if (rename(path, aside))
        return FAIL("%s %s, and cannot be set aside: %m", path, why);
    warning("%s %s, so its quotas start afresh; it is now %s", path, why, aside);
    return RESULT_OK;
}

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
        TRY(record_put_under(view->limiter, view->asker, &view->snapshot, &record, NULL));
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

enum result restore_spending(struct view *view, const struct xl_rule *rule, const char *path)
{
    CLEANUP(journal_close) struct journal journal = {0};
    CLEANUP(journal_contents_free) struct journal_contents contents = {0};
    size_t budgets = 0;

    TRY(journal_open(path, &journal));
    if (journal.state == JOURNAL_FOREIGN)
        return set_aside(path, "is damaged, or of a newer release");
    if (journal.state == JOURNAL_MISSING ||
        journal.origin.loaded_utc_ms == limiter_loaded_utc_ms(view->limiter))
        return RESULT_OK;

    const struct xl_rule former = rule_of_backup(&journal.origin.rule);

    if (!rules_count_alike(rule, &former))
        return set_aside(path, "is of a rule with another period, algorithm or key");
    journal_read(&journal, &contents);
    if (contents.damaged_places)
        warning("%s is damaged in %zu place%s, so some quotas are restored as they were earlier",
                path, contents.damaged_places, plural(contents.damaged_places));
    TRY(put_records(view, rule, &contents, &budgets));
    resume_log(view, &journal.origin, contents.cluster_place);
    if (!budgets)
        return RESULT_OK;

    AUTO_FREE char *news = format_text("restored %s spent budget%s of %s", count_text(budgets).text,
                                       plural(budgets), rule->name);

    fprintf(stderr, "%s\n", news);
    event_log(view->limiter, XL_EVENT_POLICY, NULL, 0, news);
    return RESULT_OK;
}

struct crediting {
    const struct limiter *limiter;
    int asker;
    const struct xl_policy *compiled;
    uint64_t rules;
    enum result result;
};

static void put_credit(const struct stored_credit *credit, void *state)
{
    struct crediting *crediting = state;
    const struct xl_rule *rule = rule_named(crediting->compiled, credit->rule);

    if (crediting->result == RESULT_OK && rule && rule->per_key &&
        crediting->rules & rule_bit(crediting->compiled, rule) &&
        rule->limit.period_ms == credit->period_ms)
        crediting->result =
            credit_put(crediting->limiter, crediting->asker, rule,
                       (struct subject){credit->subject, XL_KEY_API, XL_API_KEY_BITS},
                       (struct top_up){credit->total, credit->end_utc_ms});
}

enum result restore_credits(const struct limiter *limiter, int asker,
                            const struct xl_policy *compiled, uint64_t rules, const char *state_dir)
{
    struct crediting crediting = {limiter, asker, compiled, rules, RESULT_OK};

    TRY(credits_visit(state_dir, limiter_utc_ms(limiter), put_credit, &crediting));
    return crediting.result;
}

#include "cluster/local_bans.h"

#include <string.h>

#include "cluster/names.h"
#include "cluster/spending.h"
#include "host/lifelines.h"
#include "kernel/compile/compiled.h"
#include "kernel/state/bans.h"
#include "kernel/state/credits.h"
#include "kernel/state/events.h"
#include "kernel/state/imports.h"
#include "kernel/state/ledger.h"
#include "usage/credits.h"
#include "util/text.h"
#include "xdplimit/window.h"

/* From the kernel into the book. */

/* A lift is remembered until the ban would have ended, within these bounds. */
#define SHORTEST_LIFT_MS 60000ULL
#define LONGEST_LIFT_MS  XL_MAX_PERIOD_MS

static void note_ban(struct ban_book *book, struct shared_ban *ban, uint64_t end_ms,
                     const char *reason, enum ban_errand errand)
{
    ban->end_ms = end_ms;
    ban->lifted = ban->just_lifted = false;
    text_copy(ban->reason, sizeof(ban->reason), reason);
    book_assign(book, ban, errand);
}

static void note_lift(struct ban_book *book, struct shared_ban *ban, uint64_t now_ms)
{
    ban->end_ms = xl_min(xl_max(ban->end_ms, now_ms + SHORTEST_LIFT_MS), now_ms + LONGEST_LIFT_MS);
    ban->lifted = true;
    book_assign(book, ban, ERRAND_NEW);
}

/* Word of an unban stands for every shared ban on the subject. */
static void lift_all(struct local_bans *local, struct shared_ban *by_hand)
{
    const struct xl_policy *compiled = local->view->snapshot.compiled;
    const uint64_t now_ms = limiter_now_ms(local->view->limiter);

    note_lift(local->book, by_hand, now_ms);
    for (size_t number = 0; number < compiled->rule_count; number++) {
        struct shared_ban *ban =
            book_find(local->book, by_hand->subject, compiled->rules[number].name);

        if (ban && !ban->lifted)
            note_lift(local->book, ban, now_ms);
    }
    strict_forget(local->strict, by_hand->subject);
}

static void gather_commands(struct local_bans *local)
{
    const struct limiter *limiter = local->view->limiter;
    const uint64_t serial = hand_bans_serial(limiter);
    CLEANUP(hand_bans_free) struct hand_bans records = {0};

    if (hand_bans_read(limiter, &records) != RESULT_OK)
        return;
    local->serial = serial;
    for (size_t i = 0; i < records.count; i++) {
        const struct xl_hand_ban *terms = &records.items[i].terms;
        const struct ban_origin origin = {terms->start_utc_ms, terms->end_ms};

        if (!(terms->flags & XL_BAN_UNSENT))
            continue;

        struct shared_ban *ban =
            book_enter(local->book, subject_of_prefix(records.items[i].prefix), "");

        if (is_origin_of(ban, origin))
            continue;
        ban->origin = origin;
        if (terms->end_ms)
            note_ban(local->book, ban, terms->end_ms, terms->reason, ERRAND_NEW);
        else
            lift_all(local, ban);
    }
}

bool local_bans_have_commands(const struct local_bans *local)
{
    return local->serial != hand_bans_serial(local->view->limiter);
}

void local_bans_gather_commands(struct local_bans *local)
{
    if (local_bans_have_commands(local))
        gather_commands(local);
}

static void gather_rule_ban(struct local_bans *local, uint32_t slot)
{
    const struct limiter *limiter = local->view->limiter;
    const struct xl_entry entry = ledger_read(limiter, slot);
    const struct xl_rule *rule =
        rule_with_id(local->view->snapshot.compiled, entry.owner >> XL_KEY_ID_SHIFT);
    const struct ban_origin origin = {entry.ban.start_utc_ms, entry.ban.end_ms};

    if (!rule || rule->sharing == XL_LOCAL || origin.end_ms <= limiter_now_ms(limiter))
        return;

    const struct subject subject = subject_of_entry(rule, &entry);

    if (subject.length != entry.ban.prefix_length)
        return;

    struct shared_ban *ban = book_enter(local->book, subject, rule->name);

    if (!is_origin_of(ban, origin))
        note_ban(local->book, ban, origin.end_ms, "", ERRAND_NEW);
    ban->origin = origin;
}

void local_bans_gather_rules(struct local_bans *local)
{
    struct slots slots = ledger_slots(local->view->limiter, XL_TABLE_BANS);

    while ((slots.first = next_unsent(local->view->limiter, slots)) < slots.end)
        gather_rule_ban(local, slots.first++);
}

void local_bans_gather_all(struct local_bans *local)
{
    CLEANUP(bans_free) struct bans bans = {0};

    gather_commands(local);
    local_bans_gather_rules(local);
    if (bans_read(local->view->limiter, local->view->snapshot.compiled, &bans) != RESULT_OK)
        return;
    for (size_t i = 0; i < bans.count; i++) {
        const struct ban *found = &bans.items[i];
        const char *rule = found->rule ? found->rule->name : "";

        if (!found->shared || book_find(local->book, found->subject, rule))
            continue;

        struct shared_ban *ban = book_enter(local->book, found->subject, rule);

        ban->stamp = STAMP_UNKNOWN;
        note_ban(local->book, ban, found->end_ms, found->reason, ERRAND_RESTORE);
    }
}

/* Credits under shared rules: each server offers those given on it, and holds the sum of all. */

static const struct xl_rule *shared_rule(const struct view *view, const char *name)
{
    const struct xl_rule *rule = rule_with_budget(view->snapshot.compiled, name);

    return rule && rule->sharing != XL_LOCAL && rule->per_key ? rule : NULL;
}

static void offer(const struct stored_credit *stored, void *state)
{
    const struct local_bans *local = state;
    const struct limiter *limiter = local->view->limiter;
    const struct xl_rule *rule = shared_rule(local->view, stored->budget);

    if (!rule || rule->limit.period_ms != stored->period_ms)
        return;

    struct shared_ban credit = {
        .subject = subject_of_digest(stored->subject),
        .stamp = STAMP_UNKNOWN,
        .end_ms = limiter_now_ms(limiter) + xl_excess(stored->end_utc_ms, limiter_utc_ms(limiter)),
        .credit = {stored->id, rule_fingerprint(rule), stored->amount, stored->end_utc_ms},
    };

    text_copy(credit.rule, sizeof(credit.rule), rule->budget);
    book_offer(local->book, &credit);
}

void local_credits_gather(struct local_bans *local)
{
    const struct view *view = local->view;
    const uint64_t serial = credits_serial(view->limiter);
    bool takes_credits = false;

    if (local->credits_serial == serial && local->credits_view_serial == view->serial)
        return;
    local->credits_serial = serial;
    local->credits_view_serial = view->serial;
    for (size_t number = 0; number < view->snapshot.compiled->rule_count; number++)
        takes_credits |= !!shared_rule(view, view->snapshot.compiled->rules[number].budget);
    if (takes_credits &&
        credits_visit(local->state_dir, limiter_utc_ms(view->limiter), offer, local) != RESULT_OK)
        warning("other servers will not hear of this one's credits: %s", error_message());
}

/* Equal for credits that add up. */
static int compare_budgets(const void *a, const void *b)
{
    const struct shared_ban *left = *(struct shared_ban *const *)a;
    const struct shared_ban *right = *(struct shared_ban *const *)b;

    if (left->credit.fingerprint != right->credit.fingerprint)
        return left->credit.fingerprint < right->credit.fingerprint ? -1 : 1;
    return subject_compare(&left->subject, &right->subject);
}

static void put_sum(const struct view *view, struct shared_ban *const *credits, size_t count)
{
    const struct xl_rule *rule = shared_rule(view, credits[0]->rule);
    const uint64_t utc_ms = limiter_utc_ms(view->limiter);
    struct top_up sum = {0};
    bool is_unsettled = false;

    for (size_t i = 0; i < count; i++) {
        is_unsettled |= credits[i]->unsettled;
        credits[i]->unsettled = false;
    }
    if (!is_unsettled || !rule || rule_fingerprint(rule) != credits[0]->credit.fingerprint)
        return;

    /* Another server's clock may be in the next window already. */
    const uint64_t last_end_ms =
        rule->limit.algorithm == XL_FIXED ? xl_window_end(&rule->limit, utc_ms) : XL_FOREVER;

    for (size_t i = 0; i < count; i++) {
        const struct shared_credit *credit = &credits[i]->credit;

        if (credit->end_utc_ms > last_end_ms) {
            credits[i]->unsettled = true;
        } else if (credit->end_utc_ms > utc_ms) {
            if (is_reference(credit->id))
                credit_mark(view->limiter, rule, credit->id,
                            (struct top_up){credit_terms(credits[0]->subject, credit->amount),
                                            credit->end_utc_ms});
            sum.amount += credit->amount;
            sum.end_utc_ms = xl_max(sum.end_utc_ms, credit->end_utc_ms);
        }
    }
    credit_put(view->limiter, rule, credits[0]->subject, sum);
}

static void local_credits_settle(struct local_bans *local)
{
    const struct ban_book *book = local->book;
    AUTO_FREE struct shared_ban **credits = NULL;
    size_t count = 0;
    bool is_unsettled = false;

    for (size_t i = 0; i < book->count; i++) {
        if (!book->items[i]->credit.id)
            continue;
        is_unsettled |= book->items[i]->unsettled;
        credits = grow(credits, count, sizeof(struct shared_ban *));
        credits[count++] = book->items[i];
    }
    if (!is_unsettled)
        return;
    qsort(credits, count, sizeof(struct shared_ban *), compare_budgets);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !compare_budgets(&credits[first], &credits[end]))
            end++;
        put_sum(local->view, credits + first, end - first);
    }
}

/* From the book into the kernel. */

enum {
    /* The work of one step, in bans, which keeps the event loop turning. */
    STEP_EFFORT = 8192,
    TABLE_SCAN_EFFORT = 2048,
    MOST_LOGGED = 20,
    SAME_END_MS = 1000, /* an end changes a little on its way through Redis */
};

struct step {
    const struct view *view;
    const struct limiter *limiter;
    uint64_t now_ms;
    size_t effort;
    size_t logged;
    bool locked;
    bool has_lifelines;
    struct statement_context lifelines;
    struct hand_bans changed;
    struct hand_bans added; /* apart, because a full table refuses them all */
};

static void log_event(struct step *step, const struct shared_ban *ban)
{
    const uint64_t left_ms = ban->end_ms == XL_FOREVER ? XL_FOREVER : ban->end_ms - step->now_ms;

    if (step->logged++ < MOST_LOGGED)
        event_log(step->limiter, ban->lifted ? XL_EVENT_UNBAN : XL_EVENT_BAN, &ban->subject,
                  ban->lifted ? 0 : left_ms,
                  *ban->reason && !ban->lifted ? ban->reason : "by another server");
}

static bool cuts_lifeline(struct step *step, struct subject subject)
{
    char name[SUBJECT_NAME_SIZE];

    if (subject.kind == XL_KEY_API)
        return false;
    if (!step->has_lifelines)
        step->lifelines = lifelines_find(false);
    step->has_lifelines = true;

    const struct lifeline *cut =
        lifeline_within(&step->lifelines, prefix_range(subject_prefix(subject)));

    if (cut && step->logged++ < MOST_LOGGED)
        warning("the shared ban on %s covers %s; skipped on this server",
                subject_name(subject, name), cut->role);
    return cut;
}

static void forget_key(const struct step *step, const struct xl_rule *rule, struct subject subject)
{
    const enum xl_table table = xl_table_of(rule->unit, subject.kind);
    const uint32_t budget = ledger_find(step->limiter, table, rule->ledger_id, subject);

    subject.kind |= XL_KEY_STRIKES;

    const uint32_t strikes = ledger_find(step->limiter, table, rule->ledger_id, subject);

    if (budget != XL_NO_SLOT)
        ledger_forget(step->limiter, budget);
    if (strikes != XL_NO_SLOT)
        ledger_forget(step->limiter, strikes);
}

/* Only a prefix that holds many keys takes a scan of the table. */
static void forget_budgets(struct step *step, const struct shared_ban *lift)
{
    const struct subject subject = lift->subject;
    const struct xl_policy *compiled = step->view->snapshot.compiled;
    bool is_wide = false;

    for (const struct xl_rule *rule = compiled->rules;
         rule < compiled->rules + compiled->rule_count; rule++) {
        if (rule_counts(rule, subject))
            forget_key(step, rule, subject);
        else if (subject.kind != XL_KEY_API && !rule->per_total)
            is_wide |= subject_key_length(rule, subject) > subject.length;
    }
    if (is_wide) {
        ledger_forget_within(step->limiter, compiled, subject_prefix(subject));
        step->effort += TABLE_SCAN_EFFORT;
    }
}

static bool has_same_terms(const struct xl_hand_ban *terms, const struct shared_ban *ban)
{
    return xl_max(terms->end_ms, ban->end_ms) - xl_min(terms->end_ms, ban->end_ms) <= SAME_END_MS &&
           !strcmp(terms->reason, ban->reason);
}

static void settle_by_hand(struct step *step, const struct shared_ban *ban)
{
    struct hand_ban record = {.prefix = subject_prefix(ban->subject)};
    struct xl_hand_ban *terms = &record.terms;
    const bool exists = hand_ban_find(step->limiter, record.prefix, terms);
    const bool is_shared = terms->flags & XL_BAN_SHARED, is_marked = terms->flags & XL_BAN_UNSENT;

    if (is_marked && !is_origin_of(ban, (struct ban_origin){terms->start_utc_ms, terms->end_ms}))
        return;
    if (ban->lifted || ban->end_ms <= step->now_ms || ban->subject.kind == XL_KEY_API) {
        if (!is_shared)
            return;
        if (ban->lifted && terms->end_ms > step->now_ms) {
            forget_budgets(step, ban);
            log_event(step, ban);
        }
        *terms = (struct xl_hand_ban){0};
    } else if (is_shared && has_same_terms(terms, ban)) {
        if (!is_marked)
            return;
        terms->flags = XL_BAN_SHARED;
    } else {
        if ((!is_shared && terms->end_ms >= ban->end_ms) || cuts_lifeline(step, ban->subject))
            return;
        *terms = (struct xl_hand_ban){ban->end_ms, limiter_utc_ms(step->limiter),
                                      .flags = XL_BAN_SHARED};
        text_copy(terms->reason, sizeof(terms->reason), ban->reason);
        log_event(step, ban);
    }

    struct hand_bans *records = exists ? &step->changed : &step->added;

    APPEND(records->items, records->count, record);
}

/* It lasts no longer than this host's own rule would ban for. False if the policy has changed. */
static bool impose(struct step *step, const struct shared_ban *ban, const struct xl_rule *rule)
{
    const struct snapshot *policy = &step->view->snapshot;
    struct xl_import import =
        import_of(XL_IMPORT_BAN, policy->generation, rule - policy->compiled->rules, ban->subject);

    import.ban_end_ms = xl_min(ban->end_ms, end_shifted(rule->ban_ms, 0, step->now_ms));
    import.ban_start_utc_ms = limiter_utc_ms(step->limiter);
    if (!rule->ban_ms || cuts_lifeline(step, ban->subject) ||
        import_run(step->limiter, step->view->judge.importer, &import) != RESULT_OK)
        return true;
    if (import.is_taken) {
        CLEANUP(request_lock_release) struct request_lock lock = request_lock_take(step->limiter);

        event_log_paced(&lock, policy->compiled, XL_EVENT_BAN, rule, ban->subject,
                        end_shifted(import.ban_end_ms, step->now_ms, 0));
    }
    return !import.is_stale;
}

static bool settle_by_rule(struct step *step, const struct shared_ban *ban)
{
    const struct xl_rule *rule = rule_named(step->view->snapshot.compiled, ban->rule);

    if (!rule || rule->sharing == XL_LOCAL || !rule_counts(rule, ban->subject))
        return true;

    const uint32_t slot = ledger_find(step->limiter, XL_TABLE_BANS, rule->id, ban->subject);

    if (slot == XL_NO_SLOT || !rule_ban_end(step->limiter, rule, ban->subject, step->now_ms))
        return ban->lifted || ban->end_ms <= step->now_ms || impose(step, ban, rule);

    const struct xl_entry entry = ledger_read(step->limiter, slot);
    __s32 *mark = ledger_unsent(step->limiter, slot);

    if (*mark && !is_origin_of(ban, (struct ban_origin){entry.ban.start_utc_ms, entry.ban.end_ms}))
        return true;
    __atomic_store_n(mark, 0, __ATOMIC_RELAXED);
    if (ban->lifted) {
        /* Budgets first: a source that is let back in with none left would be banned again. */
        forget_budgets(step, ban);
        ledger_forget(step->limiter, slot);
        log_event(step, ban);
    }
    return true;
}

/* False if it must wait. */
static bool settle(struct step *step, struct shared_ban *ban)
{
    step->effort++;
    if (ban->just_lifted)
        forget_budgets(step, ban);
    ban->just_lifted = false;
    if (*ban->rule)
        return settle_by_rule(step, ban);
    if (step->locked)
        settle_by_hand(step, ban);
    return step->locked;
}

static void store(struct local_bans *local, const struct hand_bans *records)
{
    const struct limiter *limiter = local->view->limiter;
    const bool is_gathered = !local_bans_have_commands(local);

    if (records->count && hand_bans_put(limiter, records) != RESULT_OK)
        warning("%zu shared bans do not hold on this server: %s", records->count, error_message());
    if (is_gathered)
        local->serial = hand_bans_serial(limiter);
}

void local_bans_settle(struct local_bans *local)
{
    struct ban_book *book = local->book;
    const struct limiter *limiter = local->view->limiter;

    if (!book->has_unsettled)
        return;

    struct step step = {local->view, limiter, limiter_now_ms(limiter),
                        .locked = pins_try_lock(&limiter->pins)};

    book->has_unsettled = false;
    local_credits_settle(local);
    for (size_t i = 0; i < book->count; i++) {
        struct shared_ban *ban = book->items[i];

        /* A change made here becomes unsettled again once Redis has it. */
        if (ban->credit.id)
            book->has_unsettled |= ban->unsettled;
        else if (ban->unsettled && ban->errand != ERRAND_NEW &&
                 (step.effort >= STEP_EFFORT || !settle(&step, ban)))
            book->has_unsettled = true;
        else
            ban->unsettled = false;
    }
    if (step.locked) {
        store(local, &step.changed);
        store(local, &step.added);
        pins_unlock(&limiter->pins);
    }
    hand_bans_free(&step.changed);
    hand_bans_free(&step.added);
    lifelines_free(&step.lifelines);
}

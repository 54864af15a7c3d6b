/* Credits under shared rules: each server offers those given on it, and holds the sum of all. */
#include "kernel/state/credits.h"

#include "cluster/local_bans.h"
#include "kernel/compile/compile.h"
#include "usage/credits.h"
#include "util/text.h"
#include "xdplimit/window.h"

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
                credit_mark(view->limiter, rule, credit->id, credit->end_utc_ms);
            sum.amount += credit->amount;
            sum.end_utc_ms = xl_max(sum.end_utc_ms, credit->end_utc_ms);
        }
    }
    credit_put(view->limiter, rule, credits[0]->subject, sum);
}

void local_credits_settle(struct local_bans *local)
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

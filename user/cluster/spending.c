#include "cluster/spending.h"

#include "cluster/names.h"
#include "kernel/state/credits.h"
#include "kernel/state/imports.h"
#include "kernel/state/ledger.h"
#include "xdplimit/window.h"

enum {
    /* Debt is cut off at what takes this long to pay, or one period if that is longer. */
    MOST_DEBT_MS = 10000,
};

void spending_adopt(struct spending *spending, const struct xl_policy *compiled)
{
    for (size_t number = 0; number < XL_MAX_RULES; number++) {
        const struct xl_rule *rule = &compiled->rules[number];
        const bool shared =
            number < compiled->rule_count && rule->sharing != XL_LOCAL && rule_keeps_budget(rule);

        spending->fingerprints[number] =
            shared && rule->sharing == XL_SHARED ? rule_fingerprint(rule) : 0;
        spending->refunds[number] =
            shared && rule->unit == XL_REQUESTS ? REFUND_OF(rule_fingerprint(rule)) : 0;
    }
}

uint64_t spending_owed(const struct xl_rule *rule, const struct budget *budget)
{
    return budget->usage.spent + (rule->limit.algorithm == XL_BUCKET ? 0 : budget->usage.debt);
}

uint64_t spending_allowed_in(const struct xl_limit *limit, uint64_t span_ms)
{
    return ((uint64_t)xl_debt_of(limit->amount) * xl_debt_of(span_ms) + limit->period_ms - 1) /
           limit->period_ms;
}

/* How much of what was spent a while ago would still count, had it been heard of at once. */
static uint64_t still_counting(const struct limiter *limiter, const struct xl_limit *limit,
                               uint64_t amount, uint64_t age_ms)
{
    const uint64_t utc_ms = limiter_utc_ms(limiter);

    if (age_ms <= FRESH_MS)
        return amount;
    if (limit->algorithm == XL_BUCKET)
        return xl_excess(amount, spending_allowed_in(limit, age_ms));
    if (limit->algorithm == XL_FIXED)
        return utc_ms - age_ms >= xl_window_start(limit, utc_ms) ? amount : 0;
    return age_ms < limit->period_ms ? amount : 0;
}

/* What a server with a higher N admits is no excess, so it fills the budget and leaves no debt. */
static uint64_t most_owed(const struct xl_limit *limit, uint64_t senders_limit)
{
    if (senders_limit > limit->amount)
        return limit->capacity;
    return limit->capacity + spending_allowed_in(limit, xl_max(limit->period_ms, MOST_DEBT_MS));
}

/* False if the policy has changed, and nothing was done. */
static bool impose(const struct spending *spending, const struct view *view,
                   const struct spent *item, uint64_t age_ms)
{
    const struct xl_policy *compiled = view->snapshot.compiled;
    uint8_t number = 0;

    while (number < compiled->rule_count && spending->fingerprints[number] != item->fingerprint &&
           spending->refunds[number] != item->fingerprint)
        number++;
    if (number == compiled->rule_count || !item->fingerprint || !item->amount)
        return true;

    const struct xl_rule *rule = &compiled->rules[number];

    if (!rule->per_total && !rule_counts(rule, item->subject))
        return true;

    /* Only the sender knows by which rule or amount its request went. */
    const bool takes_limit =
        rule->unit == XL_REQUESTS && (rule->varies || item->limit == XL_MAX_AMOUNT);
    const struct subject subject =
        subject_with_amount(item->subject, takes_limit ? xl_min(item->limit, XL_MAX_AMOUNT) : 0);
    const struct xl_limit limit = subject_limit(rule, subject);
    const struct budget budget =
        ledger_budget(view->limiter, rule, subject, limiter_now_ms(view->limiter));
    const bool is_refund = spending->refunds[number] == item->fingerprint;
    struct xl_import import = import_of(is_refund ? XL_IMPORT_REFUND : XL_IMPORT_SPENDING,
                                        view->snapshot.generation, number, subject);

    import.amount = still_counting(view->limiter, &limit, item->amount, age_ms);
    if (!is_refund)
        import.amount =
            xl_min(import.amount, xl_excess(most_owed(&limit, item->limit) + budget.credit,
                                            spending_owed(rule, &budget)));
    return !import.amount ||
           import_run(view->limiter, view->judge.importer, &import) != RESULT_OK ||
           !import.is_stale;
}

size_t spending_impose(struct spending *spending, struct view *view, const void *message,
                       size_t size, uint64_t age_ms)
{
    const size_t count = message_read(message, size, spending->items);

    spending->received += count;
    for (size_t i = 0; i < count && view->limiter; i++) {
        if (!impose(spending, view, &spending->items[i], age_ms) && view_refresh(view)) {
            spending_adopt(spending, view->snapshot.compiled);
            impose(spending, view, &spending->items[i], age_ms);
        }
    }
    return count;
}

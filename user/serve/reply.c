#include "serve/reply.h"

#include "kernel/state/bans.h"
#include "kernel/state/ledger.h"

static struct prefix source_of(const struct xl_ask *ask)
{
    return (struct prefix){ask->source, ask->family, family_bits(ask->family)};
}

static struct subject subject_of(const struct xl_rule *rule, const struct xl_ask *ask)
{
    return subject_under(rule, source_of(ask), ask->has_key ? &ask->api_key : NULL);
}

static struct budget budget_of(const struct view *view, const struct xl_exchange *exchange,
                               const struct xl_rule *rule)
{
    return ledger_budget(view->limiter, rule, subject_of(rule, &exchange->ask),
                         exchange->answer.now_ms);
}

static uint64_t ban_wait_ms(const struct view *view, const struct xl_exchange *exchange)
{
    const struct xl_policy *policy = view->snapshot.compiled;
    const uint64_t now_ms = exchange->answer.now_ms;
    uint64_t end_ms = 0;

    /* Bans by hand cost system calls, and would have been the reason. */
    if (exchange->answer.verdict.reason == XL_REASON_BAN)
        end_ms = hand_ban_end(view->limiter, source_of(&exchange->ask), now_ms);
    for (uint64_t left = (exchange->answer.verdict.rules | policy->banning_all) & policy->banning;
         left; left &= left - 1) {
        const struct xl_rule *rule = &policy->rules[__builtin_ctzll(left)];

        end_ms = xl_max(
            end_ms, rule_ban_end(view->limiter, rule, subject_of(rule, &exchange->ask), now_ms));
    }
    return end_ms == XL_FOREVER ? RETRY_AFTER_FOREVER_S * 1000ULL : xl_excess(end_ms, now_ms);
}

struct quota {
    const struct xl_rule *rule; /* NULL for none */
    uint64_t remaining;
    uint64_t wait_ms;
    uint64_t whole_in_ms;
};

static bool is_tighter(const struct quota *a, const struct quota *b)
{
    if (!b->rule || a->remaining != b->remaining)
        return !b->rule || a->remaining < b->remaining;
    return a->wait_ms != b->wait_ms ? a->wait_ms > b->wait_ms : a->whole_in_ms > b->whole_in_ms;
}

/* No other rule has a longer wait. */
static struct quota tightest_quota(const struct view *view, const struct xl_exchange *exchange,
                                   const struct strict_verdict *strict)
{
    const struct xl_policy *policy = view->snapshot.compiled;
    struct quota tightest = {0};

    if (strict)
        tightest = (struct quota){&policy->rules[strict->rule], strict->remaining, strict->wait_ms,
                                  strict->whole_in_ms};
    for (uint64_t left = exchange->answer.verdict.rules & policy->enforcing; left;
         left &= left - 1) {
        const struct xl_rule *rule = &policy->rules[__builtin_ctzll(left)];

        if (strict && rule->sharing == XL_SHARED_STRICT)
            continue;

        const struct budget budget = budget_of(view, exchange, rule);
        const struct quota quota = {rule, budget.remaining, budget.wait_ms, budget.whole_in_ms};

        if (is_tighter(&quota, &tightest))
            tightest = quota;
    }
    return tightest;
}

/*
 * For a rule that refuses though it has room, which it keeps for regulars. When they will leave
 * some is not known, so this is one step of its algorithm.
 */
static uint64_t reserve_wait_ms(const struct view *view, const struct xl_exchange *exchange)
{
    const struct xl_verdict *verdict = &exchange->answer.verdict;
    const struct xl_policy *policy = view->snapshot.compiled;

    if (verdict->reason != XL_REASON_LIMIT || !policy->rules[verdict->refuser - 1].per_total)
        return 0;

    const struct xl_rule *rule = &policy->rules[verdict->refuser - 1];
    const struct budget budget = budget_of(view, exchange, rule);
    const uint64_t steps = rule->limit.algorithm == XL_BUCKET ? rule->limit.amount : XL_SLICES;

    return budget.remaining
               ? xl_min(rule->limit.period_ms / steps, budget.whole_in_ms ?: XL_FOREVER)
               : 0;
}

static uint64_t seconds_of(uint64_t ms)
{
    return ms / 1000 + (ms % 1000 != 0);
}

struct reply reply_to(const struct view *view, const struct xl_exchange *exchange,
                      const struct strict_verdict *strict)
{
    const struct quota quota = tightest_quota(view, exchange, strict);
    struct reply reply = {
        .kind = REPLY_ADMITTED,
        .has_quota = quota.rule,
        /* A burst may be more than the rate, and no client expects more left than the limit. */
        .limit = quota.rule ? xl_max(quota.rule->limit.amount, quota.rule->limit.capacity) : 0,
        .remaining = quota.remaining,
        .reset_s = seconds_of(quota.whole_in_ms),
    };
    const bool closed = quota.rule && !quota.rule->limit.amount;

    if (closed)
        reply.limit = 0;
    if (exchange->answer.verdict.reason == XL_PASSED || view->snapshot.compiled->observe)
        return reply;
    /* A list or a ban may refuse where no rule matches. The quota is then 0. */
    reply.has_quota = true;
    if (exchange->answer.verdict.reason == XL_REASON_DENY || closed) {
        reply.kind = REPLY_FORBIDDEN;
        return reply;
    }
    reply.kind = REPLY_LIMITED;
    reply.remaining = 0;

    const uint64_t wait_ms = quota.wait_ms ?: reserve_wait_ms(view, exchange);

    reply.retry_after_s = xl_max(1, seconds_of(xl_max(wait_ms, ban_wait_ms(view, exchange))));
    reply.reset_s = reply.retry_after_s;
    return reply;
}

struct departure departure_of(const struct view *view, const struct xl_exchange *exchange,
                              uint64_t leaky_rules)
{
    struct departure latest = {0};

    for (uint64_t left = leaky_rules; left; left &= left - 1) {
        const uint8_t number = __builtin_ctzll(left);
        const struct xl_rule *rule = &view->snapshot.compiled->rules[number];
        const struct xl_usage usage = budget_of(view, exchange, rule).usage;

        if (!usage.spent)
            continue;

        /* The tokens missing, but for this request's own, are the turns before it. */
        const __uint128_t ahead =
            (__uint128_t)(usage.spent - 1) * rule->limit.period_ms + usage.spent_part;
        const uint64_t delay_us = ahead * 1000 / rule->limit.amount;

        if (delay_us > latest.delay_us)
            latest = (struct departure){delay_us, number};
    }
    return latest;
}

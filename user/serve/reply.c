#include "serve/reply.h"

#include <string.h>

#include "kernel/state/bans.h"
#include "kernel/state/ledger.h"
#include "util/memory.h"
#include "xdplimit/window.h"

void reply_clear(struct reply *reply, enum reply_kind kind)
{
    memset(reply, 0, offsetof(struct reply, quotas));
    reply->kind = kind;
}

struct reply *reply_duplicate(const struct reply *reply)
{
    const size_t size = offsetof(struct reply, quotas) + reply->quota_count * sizeof(struct quota);

    return memcpy(allocate(1, size), reply, size);
}

/* After an admission, the wait is that of the cheapest request. */
static struct budget budget_of(const struct view *view, const struct judgement *judgement,
                               const struct xl_rule *rule)
{
    const bool passed = judgement->verdict.reason == XL_PASSED;

    return ledger_budget_for(view->limiter, rule, ask_subject(&judgement->ask, rule),
                             judgement->now_ms, passed ? 1 : judgement->ask.cost);
}

static uint64_t ban_wait_ms(const struct view *view, const struct judgement *judgement)
{
    const struct xl_policy *policy = view->snapshot.compiled;
    const uint64_t now_ms = judgement->now_ms;
    uint64_t end_ms = 0;

    /* Bans by hand cost system calls, and would have been the reason. */
    if (judgement->verdict.reason == XL_REASON_BAN)
        end_ms = hand_ban_end(view->limiter, judgement->ask.source, now_ms);
    for (uint64_t left = xl_banning_rules(policy, judgement->verdict.rules, judgement->ask.has_key);
         left; left &= left - 1) {
        const struct xl_rule *rule = &policy->rules[__builtin_ctzll(left)];

        end_ms = xl_max(
            end_ms, rule_ban_end(view->limiter, rule, ask_subject(&judgement->ask, rule), now_ms));
    }
    return end_ms == XL_FOREVER ? XL_FOREVER : xl_excess(end_ms, now_ms);
}

static uint64_t seconds_of(uint64_t ms)
{
    return ms == XL_FOREVER ? RETRY_AFTER_FOREVER_S : ms / 1000 + (ms % 1000 != 0);
}

static void describe(const struct view *view, const struct xl_rule *rule,
                     const struct budget *budget, bool was_refused, struct quota *quota)
{
    uint64_t window_ms = rule->limit.period_ms, reset_ms = budget->whole_in_ms;

    if (rule->limit.algorithm == XL_FIXED && budget->amount) {
        const uint64_t utc_ms = limiter_utc_ms(view->limiter);
        const uint64_t end_ms = xl_window_end(&rule->limit, utc_ms);

        window_ms = end_ms - xl_window_start(&rule->limit, utc_ms);
        reset_ms = reset_ms ?: end_ms - utc_ms;
    }
    if (was_refused && budget->wait_ms && budget->wait_ms != XL_FOREVER)
        reset_ms = budget->wait_ms;
    memcpy(quota->rule, rule->name, sizeof(quota->rule));
    quota->amount = budget->amount + budget->credit;
    quota->window_s = window_ms % 1000 ? 0 : window_ms / 1000;
    /* A burst may be more than the rate, and no client expects more left than the limit. */
    quota->limit = xl_max(quota->amount, budget->limit);
    quota->remaining = budget->remaining;
    quota->reset_s = seconds_of(reset_ms);
}

static bool is_tighter(const struct budget *a, const struct budget *b)
{
    if (a->remaining != b->remaining)
        return a->remaining < b->remaining;
    return a->wait_ms != b->wait_ms ? a->wait_ms > b->wait_ms : a->whole_in_ms > b->whole_in_ms;
}

/* Lists the quotas, and describes the tightest. Returns the longest wait. */
static uint64_t read_quotas(const struct view *view, const struct judgement *judgement,
                            const struct strict_budgets *strict, uint64_t also, struct reply *reply)
{
    const struct xl_policy *policy = view->snapshot.compiled;
    const struct xl_verdict *verdict = &judgement->verdict;
    struct budget tightest = {0};
    uint64_t wait_ms = 0;

    for (uint64_t left = (verdict->rules | also) & policy->enforcing; left; left &= left - 1) {
        const size_t number = __builtin_ctzll(left);
        struct budget budget = budget_of(view, judgement, &policy->rules[number]);
        struct quota *quota = &reply->quotas[reply->quota_count++];

        if (strict && strict->rules >> number & 1) {
            budget.remaining = strict->by_rule[number].remaining;
            budget.whole_in_ms = strict->by_rule[number].whole_in_ms;
            budget.wait_ms = strict->by_rule[number].wait_ms;
        }
        describe(view, &policy->rules[number], &budget, verdict->reason != XL_PASSED, quota);
        wait_ms = xl_max(wait_ms, budget.wait_ms);
        if (reply->has_quota && !is_tighter(&budget, &tightest))
            continue;
        tightest = budget;
        reply->has_quota = true;
        reply->limit = quota->limit;
        reply->remaining = budget.remaining;
        reply->reset_s = seconds_of(budget.whole_in_ms);
    }
    return wait_ms;
}

/*
 * For a rule that refuses though it has room, which it keeps for regulars. When they will leave
 * some is not known, so this is one step of its algorithm.
 */
static uint64_t reserve_wait_ms(const struct view *view, const struct judgement *judgement)
{
    const struct xl_verdict *verdict = &judgement->verdict;
    const struct xl_policy *policy = view->snapshot.compiled;

    if (verdict->reason != XL_REASON_LIMIT || !policy->rules[verdict->refuser - 1].per_total)
        return 0;

    const struct xl_rule *rule = &policy->rules[verdict->refuser - 1];
    const struct budget budget = budget_of(view, judgement, rule);
    const uint64_t steps = rule->limit.algorithm == XL_BUCKET ? rule->limit.amount : XL_SLICES;

    return budget.remaining
               ? xl_min(rule->limit.period_ms / steps, budget.whole_in_ms ?: XL_FOREVER)
               : 0;
}

void reply_to(const struct view *view, const struct judgement *judgement,
              const struct strict_budgets *strict, uint64_t also, struct reply *reply)
{
    const enum xl_reason reason = judgement->verdict.reason;

    reply_clear(reply, REPLY_ADMITTED);

    const uint64_t room_wait_ms =
        read_quotas(view, judgement, strict, reason == XL_PASSED ? also : 0, reply);
    const bool is_closed = reply->has_quota && !reply->limit;

    if (reason == XL_PASSED || view->snapshot.compiled->observe)
        return;
    /* A list or a ban may refuse where no rule matches. The quota is then 0. */
    reply->has_quota = true;
    if (reason == XL_REASON_DENY || is_closed) {
        reply->kind = REPLY_FORBIDDEN;
        return;
    }

    const uint64_t wait_ms = room_wait_ms ?: reserve_wait_ms(view, judgement);
    const uint64_t banned_ms = ban_wait_ms(view, judgement);

    reply->kind = REPLY_LIMITED;
    /* What a cost was too much for is still there for a cheaper request. */
    if (banned_ms || reply->remaining >= judgement->ask.cost)
        reply->remaining = 0;
    reply->reset_s = reply->retry_after_s = xl_max(1, seconds_of(xl_max(wait_ms, banned_ms)));
}

struct departure departure_of(const struct view *view, const struct judgement *judgement,
                              uint64_t leaky_rules)
{
    struct departure latest = {0};

    for (uint64_t left = leaky_rules; left; left &= left - 1) {
        const uint8_t number = __builtin_ctzll(left);
        const struct xl_rule *rule = &view->snapshot.compiled->rules[number];
        const struct xl_usage usage = budget_of(view, judgement, rule).usage;

        if (usage.spent < judgement->ask.cost)
            continue;

        /* The tokens missing, but for this request's own, are the turns before it. */
        const __uint128_t ahead =
            (__uint128_t)(usage.spent - judgement->ask.cost) * rule->limit.period_ms +
            usage.spent_part;
        const uint64_t delay_us = ahead * 1000 / rule->limit.amount;

        if (delay_us > latest.delay_us)
            latest = (struct departure){delay_us, number};
    }
    return latest;
}

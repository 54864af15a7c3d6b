#include "cluster/spending.h"

#include <string.h>

#include "cluster/names.h"
#include "kernel/compile/compiled.h"
#include "kernel/state/credits.h"
#include "kernel/state/imports.h"
#include "util/memory.h"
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

/* What stands against a key: spent and debt. */
static uint64_t spending_owed(const struct xl_rule *rule, const struct budget *budget)
{
    return budget->usage.spent + (rule->limit.algorithm == XL_BUCKET ? 0 : budget->usage.debt);
}

/* What a limit allows in a span of time, rounded up. */
static uint64_t spending_allowed_in(const struct xl_limit *limit, uint64_t span_ms)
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

/* Choosing what to tell the other servers of, when there is more than a message holds. */

/* Keys are ranked by the share of their budget that is unsent, in powers of two. */
enum {
    RANKS = 64,
    RANK_OF_WHOLE = 62,
};

/* With a million keys waiting, as after an outage, a round holds up answers for about 10 ms. */
enum {
    LOOKS_PER_FLOOR = 4 * MESSAGE_MOST_ITEMS
};

struct candidate {
    uint32_t slot;
    uint8_t number;
    uint8_t rank;
};

struct census {
    const struct spending *spending;
    const struct view *view;
    uint64_t fresh_ms; /* since the last collection; 0 if that was too long ago to tell ages */
    struct candidate *items;
    size_t count;
    size_t passed_over;
    size_t by_rank[RANKS];
};

static uint8_t rank_of(uint64_t amount, uint64_t capacity)
{
    const int rank = RANK_OF_WHOLE + __builtin_clzll(capacity) - __builtin_clzll(amount);

    return rank < RANKS ? (uint8_t)rank : RANKS - 1;
}

static void consider(struct census *census, uint32_t slot)
{
    const struct limiter *limiter = census->view->limiter;
    const struct xl_policy *compiled = census->view->snapshot.compiled;
    __s32 *counter = ledger_unsent(limiter, slot);
    __s32 amount = __atomic_load_n(counter, __ATOMIC_RELAXED);
    const struct xl_rule *rule =
        rule_with_ledger_id(compiled, ledger_entry(limiter, slot)->owner >> XL_KEY_ID_SHIFT);
    const bool shared =
        rule && rule_bit(compiled, rule) && census->spending->fingerprints[rule - compiled->rules];

    /* That was admitted alone, and is for shares_claim(). */
    if (rule && rule->sharing == XL_SHARED_STRICT)
        return;
    if (shared && (amount > 0 || (amount && rule->unit == XL_REQUESTS))) {
        const struct candidate candidate = {slot, (uint8_t)(rule - compiled->rules),
                                            rank_of(labs(amount), rule->limit.capacity ?: 1)};

        APPEND(census->items, census->count, candidate);
        census->by_rank[candidate.rank]++;
        return;
    }
    /* Of packets, a fresh negative is a refund, which offsets what comes next; an old one may have
     * wrapped. */
    if ((!shared || !census->fresh_ms) &&
        generation_in_force(limiter) == census->view->snapshot.generation)
        __atomic_compare_exchange_n(counter, &amount, 0, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static void survey_totals(struct census *census)
{
    struct slots slots = {0, XL_TOTAL_SLOTS};

    while ((slots.first = next_unsent(census->view->limiter, slots)) < slots.end)
        consider(census, slots.first++);
}

/* Returns how many entries it looked at. A change that it misses waits a round. */
static size_t survey_set(struct census *census, uint32_t first, const __s32 *counters, __s32 floor)
{
    const __s32 lowest = floor && census->fresh_ms ? INT32_MIN : 0;
    uint32_t light = 0, wanted = 0;

    /* Without a branch, as most sets end here. */
    for (uint32_t i = 0; i < XL_SET_SLOTS; i++) {
        light += (counters[i] > 0) & (counters[i] <= floor);
        wanted += (counters[i] > floor) | (counters[i] < lowest);
    }
    census->passed_over += light;
    for (uint32_t i = 0; wanted && i < XL_SET_SLOTS; i++)
        if (counters[i] > floor || counters[i] < lowest)
            consider(census, first + i);
    return wanted;
}

/*
 * Answers wait meanwhile. Counters lie side by side, but each entry costs a cache miss. So whenever
 * that many have been looked at, only counters of twice the size still are. Each round starts
 * elsewhere, which gives the light ones their turn.
 */
static void survey_table(struct census *census, struct slots slots)
{
    const uint32_t sets = (slots.end - slots.first) / XL_SET_SLOTS;

    if (!sets)
        return;

    const __s32 *counters = ledger_unsent(census->view->limiter, slots.first);
    uint32_t set = xl_scale(census->spending->rotation * XL_GOLDEN_RATIO, sets);
    size_t looks = 0;

    for (uint32_t left = sets; left; left--, set = set + 1 < sets ? set + 1 : 0) {
        const uint32_t offset = set * XL_SET_SLOTS;
        const __s32 floor = (__s32)((1U << xl_min(looks / LOOKS_PER_FLOOR, 31)) - 1);

        looks += survey_set(census, slots.first + offset, counters + offset, floor);
    }
}

/*
 * A counter does not tell when it grew. So no more is sent than still stands against the key, plus
 * what can have come back to it since the last round: the rest is too old to matter.
 */
static bool take(const struct census *census, struct candidate candidate, struct spent *item)
{
    const struct limiter *limiter = census->view->limiter;
    const struct xl_rule *rule = &census->view->snapshot.compiled->rules[candidate.number];
    const struct xl_entry before = ledger_read(limiter, candidate.slot);
    const __s32 amount =
        __atomic_exchange_n(ledger_unsent(limiter, candidate.slot), 0, __ATOMIC_SEQ_CST);
    const struct xl_entry *after = ledger_entry(limiter, candidate.slot);

    if (!amount || (amount < 0 && rule->unit != XL_REQUESTS) ||
        before.owner >> XL_KEY_ID_SHIFT != rule->ledger_id || after->owner != before.owner ||
        address_compare(after->address, before.address))
        return false;

    const struct subject subject = subject_in_cluster(rule, subject_of_entry(rule, &before));
    const struct xl_limit limit = subject_limit(rule, subject);
    const struct budget budget = ledger_budget(limiter, rule, subject, limiter_now_ms(limiter));
    const uint64_t fingerprint = census->spending->fingerprints[candidate.number];
    const bool is_overdrawn = rule->unit == XL_REQUESTS && limit.algorithm != XL_BUCKET &&
                              budget.usage.spent > budget.limit;

    *item =
        (struct spent){fingerprint, is_overdrawn ? XL_MAX_AMOUNT : limit.amount, subject,
                       xl_min(labs(amount), spending_owed(rule, &budget) +
                                                spending_allowed_in(&limit, 2 * census->fresh_ms))};
    if (amount < 0)
        *item = (struct spent){REFUND_OF(fingerprint), limit.amount, subject, labs(amount)};
    return item->amount;
}

/* All above one rank fit. Those of that rank take turns at the room that is left. */
static size_t take_heaviest(struct spending *spending, const struct census *census, size_t room)
{
    size_t taken = 0;
    int last_rank = RANKS - 1;

    while (last_rank > 0 && census->by_rank[last_rank] <= room)
        room -= census->by_rank[last_rank--];
    spending->rotation += MESSAGE_MOST_ITEMS;
    for (size_t i = 0; i < census->count; i++) {
        const struct candidate candidate = census->items[(i + spending->rotation) % census->count];

        if (candidate.rank < last_rank || (candidate.rank == last_rank && !room))
            continue;
        room -= candidate.rank == last_rank;
        taken += take(census, candidate, &spending->items[taken]);
    }
    return taken;
}

void spending_collect(struct spending *spending, const struct view *view, const struct spent *extra,
                      size_t extra_count, FILE *out)
{
    static const enum xl_table tables[] = {XL_TABLE_SOURCES, XL_TABLE_REQUESTS, XL_TABLE_API_KEYS};
    const struct xl_policy *compiled = view->snapshot.compiled;
    const uint64_t now_ms = limiter_now_ms(view->limiter);
    const uint64_t gap_ms = xl_max(now_ms - spending->collected_ms, 1);
    struct census census = {spending, view, .fresh_ms = gap_ms <= FRESH_MS ? gap_ms : 0};
    bool in_use[XL_TABLES] = {false};

    for (size_t number = 0; number < compiled->rule_count; number++) {
        const struct xl_rule *rule = &compiled->rules[number];

        if (spending->fingerprints[number] && !rule->per_total) {
            in_use[xl_table_of(rule->unit, XL_KEY_IPV4)] = true;
            in_use[XL_TABLE_API_KEYS] |= rule->per_key;
        }
    }
    survey_totals(&census);
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        if (in_use[tables[i]])
            survey_table(&census, ledger_slots(view->limiter, tables[i]));

    const size_t taken = take_heaviest(spending, &census, MESSAGE_MOST_ITEMS - extra_count);

    memcpy(spending->items + taken, extra, extra_count * sizeof(*extra));
    message_write(spending->items, taken + extra_count, out);
    spending->sent += taken;
    spending->waiting =
        xl_excess(census.count, MESSAGE_MOST_ITEMS - extra_count) + census.passed_over;
    spending->collected_ms = now_ms;
    free(census.items);
}

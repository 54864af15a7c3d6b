#include "model/model.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define EXACT_UP_TO 16 /* above this N, a sliding window may be 1/16 of a period late */

static __int128 least(__int128 a, __int128 b)
{
    return a < b ? a : b;
}

static __int128 most(__int128 a, __int128 b)
{
    return a > b ? a : b;
}

static uint64_t divide_up(__int128 dividend, uint64_t divisor)
{
    return (uint64_t)((most(dividend, 0) + divisor - 1) / divisor);
}

static void log_add(struct model_log *log, uint64_t amount, uint64_t until_ms)
{
    size_t place = log->count;

    if (!amount)
        return;

    struct model_entry *entries = reallocarray(log->entries, log->count + 1, sizeof(*entries));

    if (!entries)
        abort();
    for (; place && entries[place - 1].until_ms > until_ms; place--)
        entries[place] = entries[place - 1];
    entries[place] = (struct model_entry){amount, until_ms};
    *log = (struct model_log){entries, log->count + 1, log->total + amount};
}

/* Takes out the first entry if it has run out, and returns when it did; otherwise 0. */
static uint64_t log_expire_one(struct model_log *log, uint64_t now_ms)
{
    if (!log->count || log->entries[0].until_ms > now_ms)
        return 0;

    const struct model_entry first = log->entries[0];

    log->total -= first.amount;
    log->count--;
    memmove(log->entries, log->entries + 1, log->count * sizeof(first));
    return first.until_ms;
}

/* When less than `amount` will count. */
static uint64_t log_below_at(const struct model_log *log, __int128 amount, uint64_t now_ms)
{
    __int128 total = log->total;

    for (size_t i = 0; i < log->count && total >= amount; i++) {
        total -= log->entries[i].amount;
        now_ms = log->entries[i].until_ms;
    }
    return now_ms;
}

void model_free(struct model *model)
{
    free(model->exact.entries);
    free(model->late.entries);
    *model = (struct model){.limit = model->limit};
}

static bool is_window(const struct model *model)
{
    return model->limit.algorithm == MODEL_FIXED || model->limit.algorithm == MODEL_ANCHORED;
}

/* In the unit of `missing`. */
static __int128 capacity(const struct model_limit *limit)
{
    const __int128 token = limit->period_ms;

    if (limit->algorithm == MODEL_LEAKY)
        return (limit->queue + 1) * token;
    return most((limit->burst ? limit->burst : limit->amount) * token,
                token + (__int128)limit->tick_ms * limit->amount);
}

static __int128 room(const struct model *model)
{
    const struct model_limit *limit = &model->limit;

    if (limit->algorithm == MODEL_SLIDING)
        return most(limit->amount - model->exact.total, 0);
    if (is_window(model))
        return most(limit->amount - model->window_spent, 0);
    return most(capacity(limit) - model->missing, 0) / limit->period_ms;
}

/* Debt takes room as soon as there is some, as if it were sent then. */
static void pay_debt(struct model *model, uint64_t at_ms)
{
    const __int128 paid = least(model->debt, room(model));

    model->debt -= paid;
    if (is_window(model))
        model->window_spent += paid;
    else
        log_add(&model->exact, (uint64_t)paid, at_ms + model->limit.period_ms);
}

/* Of the window that would open now. */
static uint64_t window_end(const struct model_limit *limit, uint64_t now_ms)
{
    struct tm date;

    if (!limit->monthly)
        return now_ms + limit->period_ms -
               (limit->algorithm == MODEL_FIXED ? now_ms % limit->period_ms : 0);
    gmtime_r(&(time_t){(time_t)(now_ms / 1000)}, &date);
    return timegm(&(struct tm){.tm_year = date.tm_year, .tm_mon = date.tm_mon + 1, .tm_mday = 1}) *
           1000ULL;
}

static uint64_t windows_later(const struct model_limit *limit, uint64_t end_ms, uint64_t count)
{
    if (!limit->monthly)
        return end_ms + count * limit->period_ms;
    while (count--)
        end_ms = window_end(limit, end_ms);
    return end_ms;
}

static void advance_window(struct model *model, uint64_t now_ms)
{
    const struct model_limit *limit = &model->limit;

    if (now_ms < model->window_end_ms)
        return;

    __int128 idle_periods = (now_ms - model->window_end_ms) / limit->period_ms;

    while (limit->monthly && model->debt &&
           windows_later(limit, model->window_end_ms, idle_periods + 1) <= now_ms)
        idle_periods++;
    model->debt = most(model->debt - idle_periods * limit->amount, 0);
    model->window_spent = 0;
    model->window_end_ms = window_end(limit, now_ms);
    pay_debt(model, now_ms);
}

static void advance(struct model *model, uint64_t now_ms)
{
    const __int128 elapsed_ms = now_ms - model->now_ms;

    if (now_ms < model->now_ms)
        abort();
    model->now_ms = now_ms;
    if (model->limit.algorithm == MODEL_SLIDING) {
        for (uint64_t freed_ms; (freed_ms = log_expire_one(&model->exact, now_ms));)
            pay_debt(model, freed_ms);
        while (log_expire_one(&model->late, now_ms))
            ;
    } else if (is_window(model)) {
        advance_window(model, now_ms);
    } else {
        model->missing = most(model->missing - elapsed_ms * model->limit.amount, 0);
    }
}

/* Looking must not start an anchored window, so it is done on a copy. */
static struct model seen_at(struct model *model, uint64_t now_ms)
{
    struct model copy = *model;

    if (is_window(model)) {
        advance(&copy, now_ms);
        return copy;
    }
    advance(model, now_ms);
    return *model;
}

uint64_t model_room(struct model *model, uint64_t now_ms)
{
    const struct model seen = seen_at(model, now_ms);

    return (uint64_t)room(&seen);
}

static uint64_t sliding_room_at(const struct model *model)
{
    struct model future = {.limit = model->limit, .now_ms = model->now_ms, .debt = model->debt};

    if (!model->debt)
        return log_below_at(&model->exact, model->limit.amount, model->now_ms);
    for (size_t i = 0; i < model->exact.count; i++)
        log_add(&future.exact, model->exact.entries[i].amount, model->exact.entries[i].until_ms);
    while (future.exact.count && !room(&future))
        advance(&future, future.exact.entries[0].until_ms);

    const uint64_t room_at_ms = future.now_ms;

    model_free(&future);
    return room_at_ms;
}

uint64_t model_wait(struct model *model, uint64_t now_ms)
{
    const struct model seen = seen_at(model, now_ms);
    const struct model_limit *limit = &model->limit;

    if (room(&seen))
        return 0;
    if (limit->algorithm == MODEL_SLIDING)
        return sliding_room_at(&seen) - now_ms;
    if (is_window(model))
        return windows_later(limit, seen.window_end_ms, seen.debt / limit->amount) - now_ms;
    return divide_up(seen.missing + limit->period_ms - capacity(limit), limit->amount);
}

uint64_t model_delay(struct model *model, uint64_t now_ms)
{
    return divide_up(seen_at(model, now_ms).missing, model->limit.amount);
}

/* The longest that a limiter may go on refusing. */
static uint64_t longest_wait(struct model *model, uint64_t now_ms)
{
    const struct model_limit *limit = &model->limit;
    const uint64_t wait_ms = model_wait(model, now_ms);

    if (limit->algorithm == MODEL_SLIDING)
        return log_below_at(&model->late, limit->amount - limit->unused, now_ms) - now_ms;
    if (!limit->unused || model_room(model, now_ms) > limit->unused)
        return wait_ms;
    return wait_ms + limit->period_ms;
}

bool model_must_refuse(struct model *model, uint64_t now_ms)
{
    return !model_room(model, now_ms);
}

bool model_may_refuse(struct model *model, uint64_t now_ms)
{
    return model_must_refuse(model, now_ms) || longest_wait(model, now_ms);
}

/*
 * When a sliding window must have forgotten an admission of which `excess` may be debt. A key that
 * is silent while in debt may be up to a period late in paying.
 */
static uint64_t forgotten_by(const struct model *model, __int128 excess)
{
    const struct model_limit *limit = &model->limit;
    const uint64_t lateness_ms = limit->amount > EXACT_UP_TO ? limit->period_ms / EXACT_UP_TO : 0;
    const uint64_t periods = excess > 0 ? 2 + divide_up(excess, limit->amount - limit->unused) : 1;

    return model->now_ms + periods * (limit->period_ms + lateness_ms);
}

static void book(struct model *model, uint64_t now_ms, uint64_t cost, bool found_room)
{
    const struct model_limit *limit = &model->limit;

    advance(model, now_ms);
    if (limit->algorithm == MODEL_BUCKET || limit->algorithm == MODEL_LEAKY) {
        model->missing += (__int128)cost * limit->period_ms;
        model->debt = divide_up(model->missing - capacity(limit), limit->period_ms);
        return;
    }
    if (limit->algorithm == MODEL_SLIDING) {
        const __int128 sure_room = limit->amount - limit->unused - model->late.total;
        const __int128 excess = cost - (found_room ? most(sure_room, 1) : sure_room);

        log_add(&model->late, cost, forgotten_by(model, excess));
        if (excess > 0)
            model->debt_until_ms =
                (uint64_t)most(model->debt_until_ms, forgotten_by(model, excess));
    }
    model->debt += cost;
    pay_debt(model, now_ms);
}

void model_add(struct model *model, uint64_t now_ms, uint64_t cost)
{
    book(model, now_ms, cost, false);
}

bool model_charge(struct model *model, uint64_t now_ms, uint64_t cost)
{
    advance(model, now_ms);
    if (!room(model))
        return false;
    book(model, now_ms, cost, true);
    return true;
}

const char *model_check(struct model *model, uint64_t now_ms, uint64_t cost, bool admitted)
{
    advance(model, now_ms);
    if (!admitted)
        return model_may_refuse(model, now_ms) ? NULL : "refused with room left";
    if (model_must_refuse(model, now_ms))
        return "admitted with no room left";
    book(model, now_ms, cost, true);
    return NULL;
}

const char *model_check_wait(struct model *model, uint64_t now_ms, uint64_t wait_ms)
{
    const uint64_t exact_ms = model_wait(model, now_ms);

    if (wait_ms > exact_ms && wait_ms > longest_wait(model, now_ms))
        return "the wait is too long";
    /* Debt may take the room that a wait promised. */
    if (wait_ms < exact_ms && !(wait_ms && (model->debt || now_ms < model->debt_until_ms)))
        return "the wait is too short";
    return NULL;
}

/* What stands spent when N rises past 16 may count for a period longer; debt runs at the new N. */
static void excuse_lateness(struct model *model, const struct model_limit *old)
{
    const bool coarser = old->amount <= EXACT_UP_TO && model->limit.amount > EXACT_UP_TO;
    const uint64_t until_ms = forgotten_by(model, model->debt + coarser);

    for (size_t i = 0; i < model->late.count && (coarser || model->debt); i++)
        model->late.entries[i].until_ms = (uint64_t)most(model->late.entries[i].until_ms, until_ms);
}

void model_change(struct model *model, uint64_t now_ms, struct model_limit limit)
{
    const struct model_limit old = model->limit;

    if (!is_window(model))
        advance(model, now_ms);
    model->limit = limit;
    if (limit.algorithm == MODEL_BUCKET || limit.algorithm == MODEL_LEAKY) {
        model->missing = least(model->missing, capacity(&limit) + model->debt * limit.period_ms);
        return;
    }
    if (limit.algorithm == MODEL_SLIDING && limit.amount != old.amount)
        excuse_lateness(model, &old);
    pay_debt(model, now_ms);
}

static void set_credit(struct model *model, uint64_t now_ms, uint64_t credit)
{
    struct model_limit limit = model->limit;
    const uint64_t change = credit - model->credit;

    model->credit = credit;
    limit.amount += change;
    if (limit.algorithm == MODEL_BUCKET)
        model->limit.burst = (limit.burst ? limit.burst : model->limit.amount) + change;
    else
        model_change(model, now_ms, limit);
}

static void end_credit(struct model *model, uint64_t now_ms)
{
    if (model->credit && now_ms >= model->credit_until_ms)
        set_credit(model, model->now_ms, 0);
}

/* A bucket whose credit has ended was at worst empty at its last admission. */
static struct model shrunk(const struct model *model)
{
    struct model copy = *model;

    copy.missing = least(copy.missing, capacity(&copy.limit) + copy.debt * copy.limit.period_ms);
    return copy;
}

static bool fits_whole(struct model *model, uint64_t now_ms, uint64_t cost)
{
    end_credit(model, now_ms);

    struct model copy = shrunk(model);

    return model_room(model->limit.algorithm == MODEL_BUCKET ? &copy : model, now_ms) >= cost;
}

void model_credit(struct model *model, uint64_t now_ms, uint64_t amount)
{
    end_credit(model, now_ms);
    if (!model->credit)
        model->credit_until_ms = is_window(model) && now_ms < model->window_end_ms
                                     ? model->window_end_ms
                                     : window_end(&model->limit, now_ms);
    set_credit(model, now_ms, model->credit + amount);
}

bool model_charge_whole(struct model *model, uint64_t now_ms, uint64_t cost)
{
    return fits_whole(model, now_ms, cost) && !model_check_whole(model, now_ms, cost, true);
}

const char *model_check_whole(struct model *model, uint64_t now_ms, uint64_t cost, bool admitted)
{
    const bool fits = fits_whole(model, now_ms, cost);
    const bool may_be_late =
        model->limit.algorithm == MODEL_SLIDING && model->late.total + cost > model->limit.amount;

    if (!admitted)
        return fits && !may_be_late ? "refused with room for its cost" : NULL;
    if (!fits)
        return "admitted with less room than its cost";
    *model = shrunk(model);
    book(model, now_ms, cost, true);
    return NULL;
}

static void log_take_newest(struct model_log *log, uint64_t amount)
{
    while (amount && log->count) {
        struct model_entry *newest = &log->entries[log->count - 1];
        const uint64_t part = (uint64_t)least(amount, newest->amount);

        amount -= part;
        log->total -= part;
        newest->amount -= part;
        log->count -= !newest->amount;
    }
}

void model_settle(struct model *model, uint64_t now_ms, int64_t correction)
{
    end_credit(model, now_ms);
    *model = shrunk(model);
    advance(model, now_ms);
    if (is_window(model)) {
        model->window_spent = most(model->window_spent + correction, 0);
        if (model->limit.algorithm == MODEL_ANCHORED && !model->window_spent)
            model->window_end_ms = 0;
    } else if (model->limit.algorithm != MODEL_SLIDING) {
        model->missing = most(model->missing + (__int128)correction * model->limit.period_ms, 0);
        model->debt = divide_up(model->missing - capacity(&model->limit), model->limit.period_ms);
    } else if (correction > 0) {
        log_add(&model->exact, correction, now_ms + model->limit.period_ms);
        log_add(&model->late, correction, forgotten_by(model, 0));
    } else {
        log_take_newest(&model->exact, -correction);
        log_take_newest(&model->late, -correction);
    }
}

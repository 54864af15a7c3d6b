#include "fixture.h"

#include <inttypes.h>

struct xl_limit product_limit(struct model_limit limit)
{
    static const enum xl_algorithm algorithms[] = {
        [MODEL_SLIDING] = XL_SLIDING,
        [MODEL_FIXED] = XL_FIXED,
        [MODEL_ANCHORED] = XL_ANCHORED,
        [MODEL_BUCKET] = XL_BUCKET,
    };

    if (limit.algorithm == MODEL_LEAKY)
        return xl_leaky_limit_of(limit.amount, limit.period_ms, limit.queue);
    return xl_limit_of(algorithms[limit.algorithm], limit.amount, limit.period_ms,
                       limit.burst ? limit.burst : limit.amount, limit.tick_ms);
}

struct key key_under(struct model_limit limit)
{
    struct key key = {.limit = product_limit(limit), .model.limit = limit};

    /* An entry that is used again keeps the slices of its last key. */
    memset(&key.usage, 0xa5, sizeof(key.usage));
    xl_usage_clear(&key.usage);
    return key;
}

void key_free(struct key *key)
{
    model_free(&key->model);
}

static void require_no_fault(const struct key *key, uint64_t now_ms, const char *fault)
{
    const struct model_limit *limit = &key->model.limit;

    if (fault)
        cr_assert_fail("%s: seed %" PRIu64 ", algorithm %d, %" PRIu64 " in %" PRIu64
                       " ms, at %" PRIu64,
                       fault, key->seed, limit->algorithm, limit->amount, limit->period_ms, now_ms);
}

struct xl_decision key_charge(struct key *key, uint64_t now_ms, uint64_t cost)
{
    const struct xl_decision decision = xl_spend(&key->usage, &key->limit, now_ms, cost, false);

    require_no_fault(key, now_ms, model_check(&key->model, now_ms, cost, decision.admitted));
    require_no_fault(key, now_ms, model_check_wait(&key->model, now_ms, decision.wait_ms));
    return decision;
}

void key_impose(struct key *key, uint64_t now_ms, uint64_t cost)
{
    const uint64_t wait_ms = xl_spend(&key->usage, &key->limit, now_ms, cost, true).wait_ms;

    model_add(&key->model, now_ms, cost);
    require_no_fault(key, now_ms, model_check_wait(&key->model, now_ms, wait_ms));
}

uint64_t key_burst(struct key *key, uint64_t now_ms, uint64_t count)
{
    uint64_t admitted = 0;

    while (count--)
        admitted += key_charge(key, now_ms, 1).admitted;
    return admitted;
}

void key_change(struct key *key, uint64_t now_ms, uint64_t amount)
{
    struct model_limit limit = key->model.limit;

    limit.amount = amount;
    key->limit = product_limit(limit);
    model_change(&key->model, now_ms, limit);
}

uint64_t key_room(const struct key *key, uint64_t now_ms)
{
    struct xl_usage usage = key->usage;

    xl_advance(&usage, &key->limit, now_ms);
    return xl_room(&usage, &key->limit);
}

struct model_limit random_limit(struct random *random, enum model_algorithm algorithm,
                                uint64_t most_amount)
{
    static const uint64_t periods_ms[] = {100, SECOND_MS, MINUTE_MS, HOUR_MS, 31 * DAY_MS};
    static const uint64_t ticks_ms[] = {0, 1, 4, 10};
    struct model_limit limit = {.algorithm = algorithm};

    limit.amount = random_magnitude(random, 1, most_amount);
    limit.period_ms = random_one_in(random, 2) ? RANDOM_PICK(random, periods_ms)
                                               : random_magnitude(random, 100, 31 * DAY_MS);
    limit.burst = random_one_in(random, 2) ? 0 : random_magnitude(random, 1, most_amount);
    limit.tick_ms = RANDOM_PICK(random, ticks_ms);
    limit.queue = random_magnitude(random, 0, 50);
    return limit;
}

uint64_t random_gap(struct random *random, uint64_t period_ms, uint64_t usual_ms, uint64_t wait_ms)
{
    if (random_one_in(random, 400))
        return random_one_in(random, 2) ? 1ULL << 32 : random_magnitude(random, 0, 1000 * DAY_MS);
    if (random_one_in(random, 100))
        return random_between(random, 0, 3 * period_ms);
    if (wait_ms && random_one_in(random, 3))
        return wait_ms - random_between(random, 0, 1);
    return random_one_in(random, 3) ? 0 : random_between(random, 0, 2 * usual_ms + 1);
}

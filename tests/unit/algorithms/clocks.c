/* Steady senders on a clock that ticks, and clocks that step back. */
#include <inttypes.h>

#include "fixture.h"

/* How many are refused of `count` packets that come evenly, `percent` of the rate. */
static uint64_t steady_losses(struct model_limit limit, uint64_t percent, uint64_t count)
{
    const struct xl_limit product = product_limit(limit);
    struct xl_usage usage = {0};
    uint64_t losses = 0;

    for (uint64_t i = 0; i < count; i++) {
        const uint64_t true_ms = START_MS + 3 + i * limit.period_ms * 100 / percent / limit.amount;

        losses += !xl_spend(&usage, &product, true_ms - true_ms % limit.tick_ms, 1, false).admitted;
    }
    return losses;
}

Test(algorithm_clocks, a_ping_a_second_passes_a_limit_of_one_a_second)
{
    for (enum model_algorithm algorithm = 0; algorithm < MODEL_ALGORITHMS; algorithm++) {
        const struct model_limit limit = {algorithm, 1, SECOND_MS, .tick_ms = 4};

        ASSERT_COUNT(steady_losses(limit, 100, 1000), 0);
        ASSERT_COUNT(steady_losses(limit, 200, 1000) / 10, 50);
    }
}

Test(algorithm_clocks, sliding_loses_nothing_at_94_percent)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct random random = {seed};
        struct model_limit limit = random_limit(&random, MODEL_SLIDING, 20000);

        limit.tick_ms = 1;
        cr_assert_eq(steady_losses(limit, 94, 5 * limit.amount + 100), 0, "seed %" PRIu64, seed);
    }
    for (uint64_t amount = 1; amount < 100000; amount += amount / 3 + 1) {
        const struct model_limit limit = {MODEL_SLIDING, amount, SECOND_MS, .tick_ms = 4};

        cr_assert_eq(steady_losses(limit, 94, 5 * amount + 100), 0, "%" PRIu64 "/s", amount);
    }
}

Test(algorithm_clocks, a_bucket_loses_nothing_at_the_full_rate_whatever_its_burst)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct random random = {seed};
        struct model_limit limit = random_limit(&random, MODEL_BUCKET, 1000000);

        limit.tick_ms = seed % 2 ? 4 : 10;
        limit.burst = seed % 3;
        cr_assert_eq(steady_losses(limit, 100, 20000), 0, "seed %" PRIu64, seed);
    }
}

Test(algorithm_clocks, a_bucket_holds_100_million_a_second)
{
    const struct model_limit limit = {MODEL_BUCKET, 100000000, SECOND_MS, .burst = 1, .tick_ms = 4};

    ASSERT_COUNT(steady_losses(limit, 100, 2000000), 0);
    ASSERT_BETWEEN(steady_losses(limit, 200, 4400000), 2000000 - 1, 2200000);
}

enum {
    LAG_MS = 4
};

/* Two packets a millisecond for 20 periods, each on a CPU whose clock may lag. */
static uint64_t admitted_with_lag(struct model_limit limit, struct random *random)
{
    const struct xl_limit product = product_limit(limit);
    struct xl_usage usage = {0};
    uint64_t admitted = 0;

    for (uint64_t i = 0; i < 40 * limit.period_ms; i++) {
        const uint64_t now_ms = START_MS + i / 2 - (i ? random_between(random, 0, LAG_MS) : 0);
        const struct xl_decision decision = xl_spend(&usage, &product, now_ms, 1, false);

        if (decision.wait_ms > limit.period_ms + LAG_MS ||
            (!decision.admitted && !decision.wait_ms))
            cr_assert_fail("a wait of %llu ms", decision.wait_ms);
        admitted += decision.admitted;
    }
    return admitted;
}

Test(algorithm_clocks, a_clock_that_steps_back_neither_gives_nor_takes_room)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct random random = {seed};
        const uint64_t amount = random_magnitude(&random, 1, 200);
        const struct model_limit limit = {seed % MODEL_ALGORITHMS, amount, SECOND_MS,
                                          .queue = amount - 1};

        /* A bucket's first burst comes on top; a sliding window may lose 1/16. */
        ASSERT_BETWEEN(admitted_with_lag(limit, &random), 18 * amount, 21 * amount);
    }
}

Test(algorithm_clocks, a_lagging_cpu_sees_what_was_spent_ahead_of_it)
{
    for (enum model_algorithm algorithm = 0; algorithm < MODEL_ALGORITHMS; algorithm++) {
        const struct xl_limit limit =
            product_limit((struct model_limit){algorithm, 2, SECOND_MS, .queue = 1});
        const uint64_t due_ms = algorithm >= MODEL_BUCKET ? SECOND_MS / 2 : SECOND_MS;
        struct xl_usage usage = {0};

        cr_assert(xl_spend(&usage, &limit, START_MS, 1, false).admitted);
        cr_assert(xl_spend(&usage, &limit, START_MS - LAG_MS, 1, false).admitted);
        ASSERT_COUNT(xl_spend(&usage, &limit, START_MS - LAG_MS, 1, false).wait_ms,
                     due_ms + LAG_MS);
        cr_assert(!xl_spend(&usage, &limit, START_MS + due_ms - 1, 1, false).admitted);
        cr_assert(xl_spend(&usage, &limit, START_MS + due_ms, 1, false).admitted);
    }
}

Test(algorithm_clocks, a_fixed_window_follows_utc_when_that_is_set_back)
{
    const struct xl_limit limit = xl_limit_of(XL_FIXED, 1, MINUTE_MS, 0, 0);
    struct xl_usage usage = {0};

    cr_assert(xl_spend(&usage, &limit, START_MS + DAY_MS, 1, false).admitted);
    ASSERT_COUNT(xl_spend(&usage, &limit, START_MS + 10 * SECOND_MS, 1, false).wait_ms,
                 50 * SECOND_MS);
    cr_assert(xl_spend(&usage, &limit, START_MS + MINUTE_MS, 1, false).admitted);
}

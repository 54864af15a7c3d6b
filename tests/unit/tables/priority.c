/* The order in which a full table forgets. */
#include "xdplimit/priority.h"

#include <inttypes.h>

#include "unit/algorithms/fixture.h"

struct candidate {
    int64_t left_ms;
    uint32_t held;
    uint8_t worth;
};

static void expect_order(const struct candidate *candidates, size_t count, enum xl_ranking ranking)
{
    uint64_t previous = 0;

    for (size_t i = 0; i < count; i++) {
        const union xl_priority priority = {.worth = candidates[i].worth,
                                            .lapse_ms = START_MS + candidates[i].left_ms};
        const uint64_t rank = xl_eviction_rank(priority, candidates[i].held, ranking, START_MS);

        cr_assert(rank > previous && rank % (1 << XL_RANK_PLACE_BITS) == 0, "candidate %zu", i);
        previous = rank;
    }
}

Test(priority, goes_by_lapse_then_rule_then_worth_then_time)
{
    static const struct candidate budgets[] = {
        {-(int64_t)(100 * DAY_MS), 1, XL_WORTH_REFUSED},
        {-1000, 1, XL_WORTH_REFUSED},
        {0, 1000, XL_WORTH_NEW},
        {1000, 20000000, XL_WORTH_REFUSED},
        {1000, 5000000, XL_WORTH_REFUSED},
        {1, 1000, XL_WORTH_NEW},
        {1000, 1000, XL_WORTH_NEW},
        {31 * DAY_MS, 1000, XL_WORTH_NEW},
        {1000, 1000, 2},
        {1, 1000, 70},
        {1, 1000, XL_WORTH_REFUSED},
        {1, 999, XL_WORTH_NEW},
    };
    static const struct candidate bans[] = {
        {0, 1, XL_WORTH_REFUSED},        {HOUR_MS, 1000, XL_WORTH_NEW},
        {MINUTE_MS, 1000, XL_WORTH_NEW}, {HOUR_MS, 1000, XL_WORTH_REFUSED},
        {DAY_MS, 999, XL_WORTH_NEW},
    };

    expect_order(budgets, ARRAY_SIZE(budgets), XL_RANK_PACKETS);
    expect_order(bans, ARRAY_SIZE(bans), XL_RANK_BANS);
}

Test(priority, worth_grows_with_what_is_spent)
{
    const struct xl_limit small = {.capacity = 64}, large = {.capacity = 65};
    struct random random = {1};

    ASSERT_COUNT(xl_worth_of(15), 15);
    ASSERT_COUNT(xl_worth_of(31), 16);
    ASSERT_COUNT(xl_worth_of(32), 17);
    cr_assert_lt(xl_worth_of(~0ULL), XL_WORTH_REFUSED);
    for (unsigned i = 0; i < 100000; i++) {
        const uint64_t a = random_magnitude(&random, 0, i % 2 ? 100 : XL_MAX_AMOUNT);
        const uint64_t b = a + random_magnitude(&random, 0, 2 * a + 1);

        if (xl_worth_of(b) < xl_worth_of(a) || xl_is_worth_more(&small, a, b) ||
            xl_is_worth_more(&small, b, a) != (xl_worth_of(b) > xl_worth_of(a)) ||
            (a && b >= 2 * a && !xl_is_worth_more(&large, b, a)))
            cr_assert_fail("%" PRIu64 " and %" PRIu64, a, b);
    }
}

/* An entry that has lapsed goes with no warning, so it must be as good as a new one. */
Test(priority, nothing_is_owed_once_an_entry_has_lapsed)
{
    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct random random = {seed};
        const struct xl_limit limit = product_limit(
            random_limit(&random, seed % MODEL_ALGORITHMS, seed % 2 ? 40 : XL_MAX_AMOUNT));
        struct xl_usage usage = {0};
        uint64_t now_ms = START_MS;

        for (unsigned step = 0; step < 20; step++) {
            now_ms += random_magnitude(&random, 0, limit.period_ms);
            if (!xl_spend(&usage, &limit, now_ms, random_magnitude(&random, 1, 3 * limit.amount), 0,
                          false)
                     .admitted)
                continue;

            const uint64_t lapse_ms = xl_lapse_of(&usage, &limit, now_ms);
            struct xl_usage later = usage;

            xl_advance(&later, &limit, lapse_ms);
            /* A lapse that is ages away is cut short. */
            if ((later.spent || (limit.algorithm == XL_BUCKET && later.spent_part)) &&
                lapse_ms < now_ms + xl_min((uint64_t)limit.period_ms << 27, XL_LATEST_LAPSE_MS / 2))
                cr_assert_fail("seed %" PRIu64 ", algorithm %d, step %u", seed, limit.algorithm,
                               step);
        }
    }
}

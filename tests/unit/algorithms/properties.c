/* Random traffic under random limits. Each seed picks an algorithm in turn. */
#include <inttypes.h>

#include "fixture.h"

enum {
    SEEDS = 1000,
    STEPS = 400,
};

struct run {
    struct random random;
    struct key key;
    uint64_t now_ms;
    uint64_t wait_ms;
};

static struct run run_of(uint64_t seed, uint64_t most_amount)
{
    struct run run = {.random = {seed}};

    run.key = key_under(random_limit(&run.random, seed % MODEL_ALGORITHMS, most_amount));
    run.key.seed = seed;
    run.now_ms = random_magnitude(&run.random, 1, START_MS);
    return run;
}

static void run_free(struct run *run)
{
    key_free(&run->key);
}

#define AUTO_RUN CLEANUP(run_free) struct run

/* Moves the clock as a sender would that is a little over the limit. */
static void pause_for(struct run *run, uint64_t cost)
{
    const struct model_limit *limit = &run->key.model.limit;
    const uint64_t usual_ms = (uint64_t)((__int128)limit->period_ms * cost / limit->amount);

    run->now_ms += random_gap(&run->random, limit->period_ms, xl_min(usual_ms, 100 * DAY_MS),
                              xl_min(run->wait_ms, 100 * DAY_MS));
}

static bool send(struct run *run, uint64_t cost)
{
    pause_for(run, cost);

    const struct xl_decision decision = key_charge(&run->key, run->now_ms, cost);

    run->wait_ms = decision.wait_ms;
    return decision.admitted;
}

Test(algorithm_properties, packets_are_judged_as_the_model_allows)
{
    uint64_t refused = 0;

    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        AUTO_RUN run = run_of(seed, 150);

        for (unsigned step = 0; step < STEPS; step++)
            refused += !send(&run, 1);
    }
    ASSERT_BETWEEN(refused, SEEDS * STEPS / 10, SEEDS * STEPS / 2);
}

Test(algorithm_properties, large_costs_are_admitted_whole_and_carried_as_debt)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        AUTO_RUN run = run_of(seed, 1000000);
        const uint64_t most_cost = random_magnitude(&run.random, 1, 20 * run.key.limit.amount);

        for (unsigned step = 0; step < STEPS; step++)
            send(&run, random_between(&run.random, 1, most_cost));
    }
}

/* Each cost stands for a run of packets that fits, and so leaves no debt. */
Test(algorithm_properties, rates_up_to_the_largest_neither_overflow_nor_drift)
{
    static const uint64_t most_amounts[] = {100000000, 100000000 * 31ULL * 86400, XL_MAX_AMOUNT};

    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        AUTO_RUN run = run_of(seed, most_amounts[seed % ARRAY_SIZE(most_amounts)]);
        const uint64_t amount = run.key.limit.amount;
        const bool is_sliding = run.key.limit.algorithm == XL_SLIDING;

        /* Closed slices round up amounts of 2^30 and more. */
        if (is_sliding && amount >> 30)
            run.key.model.limit.unused = amount >> 18;
        for (unsigned step = 0; step < STEPS; step++) {
            const uint64_t wanted = random_magnitude(&run.random, 1, amount);

            pause_for(&run, wanted);

            const uint64_t room = key_room(&run.key, run.now_ms);
            const uint64_t exact_room = model_room(&run.key.model, run.now_ms);

            if (is_sliding ? room > exact_room : room != exact_room)
                cr_assert_fail("seed %" PRIu64 ": room for %" PRIu64 ", not %" PRIu64, seed, room,
                               exact_room);
            run.wait_ms = key_charge(&run.key, run.now_ms, xl_max(1, xl_min(wanted, room))).wait_ms;
        }
    }
}

/* The packet path refuses from a stored wait, so a wait that is too long loses packets. */
Test(algorithm_properties, room_returns_exactly_when_the_wait_ends)
{
    uint64_t waits = 0;

    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        AUTO_RUN run = run_of(seed, 150);
        const uint64_t most_cost = seed % 2 ? 1 : 3 * run.key.limit.amount;

        for (unsigned step = 0; step < STEPS; step++) {
            send(&run, random_between(&run.random, 1, most_cost));
            waits += run.wait_ms > 0;
            if (run.wait_ms && key_room(&run.key, run.now_ms + run.wait_ms - 1))
                cr_assert_fail("seed %" PRIu64 ": room before the wait ends", seed);
            if (!run.key.usage.debt && !key_room(&run.key, run.now_ms + run.wait_ms))
                cr_assert_fail("seed %" PRIu64 ": no room after the wait", seed);
        }
    }
    cr_assert_gt(waits, SEEDS * STEPS / 10);
}

Test(algorithm_properties, a_refunded_charge_leaves_no_trace)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        AUTO_RUN run = run_of(seed, 150);

        for (unsigned step = 0; step < STEPS; step++) {
            const uint64_t cost = random_magnitude(&run.random, 1, 1500);

            send(&run, 1);
            pause_for(&run, 1);
            if (xl_spend(&run.key.usage, &run.key.limit, run.now_ms, cost, false).admitted)
                xl_refund(&run.key.usage, &run.key.limit, cost);
        }
    }
}

Test(algorithm_properties, a_change_of_amount_keeps_what_is_spent)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        AUTO_RUN run = run_of(seed, 150);

        for (unsigned step = 0; step < STEPS; step++) {
            send(&run, 1);
            if (random_one_in(&run.random, 40))
                key_change(&run.key, run.now_ms, random_magnitude(&run.random, 1, 150));
        }
    }
}

Test(algorithm_properties, what_other_servers_admitted_counts_in_full)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        AUTO_RUN run = run_of(seed, 150);

        for (unsigned step = 0; step < STEPS; step++) {
            send(&run, 1);
            if (!random_one_in(&run.random, 20))
                continue;
            pause_for(&run, 1);
            key_impose(&run.key, run.now_ms,
                       random_magnitude(&run.random, 1, 2 * run.key.limit.amount));
        }
    }
}

Test(algorithm_properties, packed_amounts_round_up_by_less_than_two_in_a_million)
{
    struct random random = {1};

    for (unsigned i = 0; i < 200000; i++) {
        const uint64_t power = 1ULL << random_between(&random, 0, 60);
        const uint64_t amount = i % 2 ? random_magnitude(&random, 0, 2 * XL_MAX_AMOUNT)
                                      : power - random_magnitude(&random, 0, power);
        const uint64_t stored = xl_unpack_amount(xl_pack_amount(amount));

        if (stored < amount || stored - amount > (amount >> 30 ? amount >> 19 : 0))
            cr_assert_fail("%" PRIu64 " is stored as %" PRIu64, amount, stored);
    }
}

/* The strict script in a real Redis, on a set clock, against the reference model. */
#include <endian.h>
#include <inttypes.h>
#include <time.h>

#include "cluster/connection.h"
#include "model/model.h"
#include "model/random.h"
#include "policy/model/policy.h"
#include "redis.h"

#define START_MS 1800000000000ULL

/* Stands before the script. The last argument is the time, by which keys expire too. */
static const char set_clock[] =
    "local real, clock = redis, tonumber(table.remove(ARGV))\n"
    "local function run(how, command, key, ...)\n"
    "  if command == 'TIME' then return {math.floor(clock / 1000), clock % 1000 * 1000} end\n"
    "  local ends, words = tonumber(real.call('HGET', 'ends', key)), {...}\n"
    "  if ends and ends < clock then real.call('DEL', key) real.call('HDEL', 'ends', key) end\n"
    "  if command == 'PTTL' then return ends and ends - clock or -1 end\n"
    "  if command == 'SET' then real.call('SET', key, words[1])\n"
    "  elseif command ~= 'PEXPIRE' then return how(command, key, ...) end\n"
    "  real.call('HSET', 'ends', key, string.format('%d', clock + words[#words]))\n"
    "end\n"
    "local redis = {call = function(...) return run(real.call, ...) end,\n"
    "               pcall = function(...) return run(real.pcall, ...) end}\n";

static const char *digest;

struct verdict {
    bool admitted;
    uint64_t delay_ms;
    struct {
        uint64_t remaining;
        uint64_t wait_ms;
        uint64_t whole_in_ms;
    } of[MODEL_LEAKY];
};

/* What a server says that it has admitted, as the script's state. */
struct claim {
    uint64_t server;
    uint64_t numbers[35];
    size_t count;
    bool may_wait; /* the request that it comes with */
};

static void open_redis(void)
{
    lab_open();
    redis_start("");

    AUTO_REPLY redisReply *reply =
        redis_ask("SCRIPT LOAD %s%s", set_clock, script_text(SCRIPT_STRICT));

    digest = text("%s", reply->str);
}

TestSuite(script, .init = open_redis);

static uint64_t size_of(const struct model_limit *limit)
{
    return limit->algorithm == MODEL_BUCKET ? limit->burst : limit->amount;
}

/* In MessagePack, with nothing admitted alone. */
static void add_claim(struct query *query, const struct claim *claim)
{
    uint8_t packed[4 + 9 * ARRAY_SIZE(claim->numbers)] = {0, 0xdc, 0, (uint8_t)claim->count};

    for (size_t i = 0; i < claim->count; i++) {
        packed[4 + 9 * i] = 0xcf;
        memcpy(&packed[5 + 9 * i], &(uint64_t){htobe64(claim->numbers[i])}, sizeof(uint64_t));
    }
    query_add_bytes(query, packed, 4 + 9 * claim->count);
}

static struct verdict charge_as(const struct claim *claim, const struct model *models, size_t count,
                                uint64_t cost, uint64_t now_ms)
{
    static const char *const algorithms[] = {"sliding", "fixed", "anchored", "bucket"};
    AUTO_QUERY struct query query = {0};

    query_add(&query, "EVALSHA");
    query_add(&query, digest);
    query_add_number(&query, 2 * count + 1);
    for (size_t i = 0; i <= 2 * count; i++)
        query_add_number(&query, i);
    query_add_number(&query, claim->server);
    for (size_t i = 0; i < count; i++) {
        const struct model_limit *limit = &models[i].limit;

        query_add(&query, limit->monthly ? "month" : algorithms[limit->algorithm]);
        query_add_number(&query,
                         limit->amount - (limit->algorithm == MODEL_BUCKET ? 0 : models[i].credit));
        query_add_number(&query, limit->period_ms);
        query_add_number(&query, size_of(limit));
        add_claim(&query, claim);
    }
    query_add_number(&query, cost);
    query_add_number(&query, claim->may_wait);
    query_add_number(&query, count);
    for (size_t i = 1; i <= count; i++)
        query_add_number(&query, i);
    query_add_number(&query, now_ms);

    AUTO_REPLY redisReply *reply = redis_ask_query(&query);
    const long long outcome = reply->element[0]->integer;
    struct verdict verdict = {.admitted = outcome == 1, .delay_ms = outcome ? outcome - 1 : 0};
    redisReply *const *at = reply->element + 1;

    for (size_t i = 0; i < count; i++, at += 3)
        verdict.of[i] = (__typeof__(verdict.of[i])){at[0]->integer, at[1]->integer, at[2]->integer};
    return verdict;
}

/* As one of three servers, whose empty claims add nothing. */
static struct verdict charge(const struct model *models, size_t count, uint64_t cost,
                             uint64_t now_ms)
{
    return charge_as(&(struct claim){.server = now_ms % 3}, models, count, cost, now_ms);
}

static struct verdict decide(const struct model *models, size_t count, uint64_t now_ms)
{
    return charge(models, count, 1, now_ms);
}

static struct model random_model(struct random *random, enum model_algorithm algorithm)
{
    const uint64_t most = random_one_in(random, 5) ? STRICT_MAX_AMOUNT : 60;

    return (struct model){.limit = {algorithm, random_magnitude(random, 1, most),
                                    random_magnitude(random, XL_MIN_PERIOD_MS, XL_MAX_PERIOD_MS),
                                    .burst = random_magnitude(random, 1, 30)}};
}

/* Bursts, a pace near the limit's, the very edge of a wait, and long idleness. */
static uint64_t random_pause(struct random *random, const struct model_limit *limit,
                             uint64_t wait_ms)
{
    if (random_one_in(random, 60))
        return random_magnitude(random, 1, 100 * limit->period_ms);
    if (wait_ms && random_one_in(random, 2))
        return wait_ms - random_between(random, 0, 1);
    return random_one_in(random, 2)
               ? 0
               : random_between(random, 0, limit->period_ms / limit->amount + 1);
}

static void require_no_fault(uint64_t seed, int step, const char *fault)
{
    if (fault)
        cr_assert_fail("%s: seed %" PRIu64 ", step %d", fault, seed, step);
}

/* Returns how many requests were refused. */
static unsigned follow_one_rule(uint64_t seed)
{
    struct random random = {seed};
    CLEANUP(model_free) struct model model = random_model(&random, seed % MODEL_LEAKY);
    const bool is_exact = model.limit.algorithm != MODEL_SLIDING || model.limit.amount <= 16;
    struct verdict verdict = {0};
    uint64_t now_ms = START_MS;
    unsigned refused = 0;

    redis_do("FLUSHALL");
    for (int step = 0; step < 250; step++) {
        now_ms += random_pause(&random, &model.limit, verdict.of[0].wait_ms);
        verdict = decide(&model, 1, now_ms);
        refused += !verdict.admitted;
        require_no_fault(seed, step, model_check(&model, now_ms, 1, verdict.admitted));
        require_no_fault(seed, step, model_check_wait(&model, now_ms, verdict.of[0].wait_ms));

        const uint64_t room = model_room(&model, now_ms);

        if (is_exact ? verdict.of[0].remaining != room : verdict.of[0].remaining > room)
            require_no_fault(seed, step, "the room left is wrong");
    }
    if (model_room(&model, now_ms + verdict.of[0].whole_in_ms) != size_of(&model.limit))
        require_no_fault(seed, 0, "the budget is not whole in time");
    return refused;
}

Test(script, each_algorithm_keeps_to_the_model)
{
    unsigned refused[MODEL_LEAKY] = {0};

    for (uint64_t seed = 0; seed < 160; seed++)
        refused[seed % MODEL_LEAKY] += follow_one_rule(seed);
    for (size_t algorithm = 0; algorithm < MODEL_LEAKY; algorithm++)
        ASSERT_BETWEEN(refused[algorithm], 500, 8000);
}

Test(script, all_rules_are_charged_or_none)
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct random random = {seed};
        struct model models[MODEL_LEAKY];
        uint64_t now_ms = START_MS;

        redis_do("FLUSHALL");
        for (size_t i = 0; i < ARRAY_SIZE(models); i++)
            models[i] = (struct model){.limit = {i, random_between(&random, 1, 16),
                                                 random_between(&random, 100, 3000),
                                                 .burst = random_between(&random, 1, 16)}};
        for (int step = 0; step < 200; step++) {
            const uint64_t cost = random_between(&random, 0, 3);
            const struct verdict verdict = charge(models, ARRAY_SIZE(models), cost, now_ms);
            bool fits = true;

            for (size_t i = 0; i < ARRAY_SIZE(models); i++)
                fits &= model_room(&models[i], now_ms) >= (cost ?: 1);
            if (verdict.admitted != fits)
                require_no_fault(seed, step, "the decision is wrong");
            for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
                if (fits && cost)
                    model_add(&models[i], now_ms, cost);
                if (verdict.of[i].remaining != model_room(&models[i], now_ms))
                    require_no_fault(seed, step, "a rule was charged wrongly");
            }
            now_ms += random_magnitude(&random, 1, 500) - 1;
        }
        for (size_t i = 0; i < ARRAY_SIZE(models); i++)
            model_free(&models[i]);
    }
}

/* A refusal's wait is exact: the cost fits then, and not a millisecond before. */
static bool is_wait_exact(const struct model *model, uint64_t cost, uint64_t then_ms)
{
    return charge(model, 1, 0, then_ms - 1).of[0].remaining < cost &&
           charge(model, 1, 0, then_ms).of[0].remaining >= cost;
}

/* Returns how many requests were refused. */
static unsigned follow_costs(uint64_t seed)
{
    struct random random = {seed};
    CLEANUP(model_free) struct model model = random_model(&random, seed % MODEL_LEAKY);
    uint64_t now_ms = START_MS;
    unsigned refused = 0;

    redis_do("FLUSHALL");
    if (model.limit.algorithm == MODEL_FIXED && random_one_in(&random, 2))
        model.limit =
            (struct model_limit){MODEL_FIXED, model.limit.amount, XL_MONTH_MS, .monthly = true};
    for (int step = 0; step < 150; step++) {
        const uint64_t cost = random_magnitude(&random, 1, size_of(&model.limit) - model.credit);

        now_ms += random_pause(&random, &model.limit, 0);
        /* A cost that never fits changes nothing, but ends a credit that is due. */
        model_charge_whole(&model, now_ms, UINT64_MAX);
        if (random_one_in(&random, 40))
            model_credit(&model, now_ms, random_between(&random, 1, 20));

        const struct verdict verdict = charge(&model, 1, cost, now_ms);

        require_no_fault(seed, step, model_check_whole(&model, now_ms, cost, verdict.admitted));
        refused += !verdict.admitted;
        if (verdict.admitted || model.credit || !random_one_in(&random, 4))
            continue;
        now_ms += verdict.of[0].wait_ms;
        if (!is_wait_exact(&model, cost, now_ms))
            require_no_fault(seed, step, "the wait is wrong");
    }
    return refused;
}

Test(script, costs_credits_and_months_keep_to_the_model)
{
    unsigned refused[MODEL_LEAKY] = {0};

    for (uint64_t seed = 0; seed < 120; seed++)
        refused[seed % MODEL_LEAKY] += follow_costs(seed);
    for (size_t algorithm = 0; algorithm < MODEL_LEAKY; algorithm++)
        ASSERT_BETWEEN(refused[algorithm], 500, 4000);
}

Test(script, each_month_ends_as_the_calendar_says)
{
    const struct model model = {.limit = {MODEL_FIXED, 9, XL_MONTH_MS, .monthly = true}};
    static const int years[] = {2027, 2028, 2099, 2100, 2399, 2400};

    for (size_t i = 0; i < 12 * ARRAY_SIZE(years); i++) {
        struct tm first = {.tm_year = years[i / 12] - 1900, .tm_mon = (int)i % 12, .tm_mday = 1};
        const uint64_t start_ms = timegm(&first) * 1000ULL;

        first.tm_mon++;

        const uint64_t end_ms = timegm(&first) * 1000ULL;
        const struct verdict early = decide(&model, 1, start_ms),
                             late = decide(&model, 1, end_ms - 1);

        ASSERT_COUNT(early.of[0].whole_in_ms, end_ms - start_ms);
        ASSERT_COUNT(late.of[0].whole_in_ms, 1);
        ASSERT_COUNT(late.of[0].remaining, 7);
    }
}

static uint64_t spent_after(const struct claim *claim, const struct model *model, uint64_t now_ms)
{
    return model->limit.amount - charge_as(claim, model, 1, 0, now_ms).of[0].remaining;
}

/* What the claims have admitted after a time. */
static uint64_t claimed_since(const struct claim *claims, size_t count, uint64_t time_ms)
{
    uint64_t sum = 0;

    for (const struct claim *claim = claims; claim < claims + count; claim++)
        for (size_t i = 1; i < claim->count; i += 2)
            sum += claim->numbers[i] > time_ms ? claim->numbers[i + 1] : 0;
    return sum;
}

/* Together they have far more slices than one count keeps. */
Test(script, sliding_shares_add_up_once_and_end_in_time)
{
    const uint64_t slice_ms = 10000, period_ms = 16 * slice_ms;
    const struct model model = {.limit = {MODEL_SLIDING, 100000, .period_ms = period_ms}};

    for (uint64_t seed = 0; seed < 10; seed++) {
        struct random random = {seed};
        struct claim claims[5] = {0};

        redis_do("FLUSHALL");
        for (size_t server = 0; server < ARRAY_SIZE(claims); server++) {
            struct claim *claim = &claims[server];

            *claim = (struct claim){server, .count = 1};
            for (uint64_t at_ms = START_MS - period_ms + random_between(&random, 1, slice_ms);
                 at_ms < START_MS; at_ms += slice_ms) {
                claim->numbers[claim->count++] = at_ms;
                claim->numbers[claim->count++] = random_between(&random, 1, 50);
            }
            ASSERT_COUNT(spent_after(claim, &model, START_MS),
                         claimed_since(claims, server + 1, 0));
        }
        for (uint64_t now_ms = START_MS; now_ms <= START_MS + period_ms; now_ms += slice_ms / 4)
            ASSERT_BETWEEN(
                spent_after(&claims[now_ms / 500 % 3], &model, now_ms),
                claimed_since(claims, ARRAY_SIZE(claims), now_ms - period_ms),
                claimed_since(claims, ARRAY_SIZE(claims), now_ms - period_ms - 2 * slice_ms));
    }
}

Test(script, a_server_whose_clock_lags_does_not_bring_last_month_along)
{
    const struct model model = {.limit = {MODEL_FIXED, 100, XL_MONTH_MS, .monthly = true}};
    const uint64_t end_ms =
        timegm(&(struct tm){.tm_year = 127, .tm_mon = 2, .tm_mday = 1}) * 1000ULL;
    const struct claim claim = {1, {end_ms, 70}, .count = 2};

    ASSERT_COUNT(spent_after(&claim, &model, end_ms - 1), 70);
    ASSERT_COUNT(spent_after(&claim, &model, end_ms), 0);
    ASSERT_COUNT(spent_after(&claim, &model, end_ms + 5000), 0);
}

Test(script, a_request_is_put_off_only_while_shares_may_be_missing)
{
    const struct model model = {.limit = {MODEL_SLIDING, 90, .period_ms = 3600000}};
    const struct claim spender = {1, {0, START_MS, 80}, .count = 3};
    const struct claim newcomer = {2, .may_wait = true};

    /* Redis is empty, and then has been for a short while, and then for long. */
    ASSERT_COUNT(charge_as(&newcomer, &model, 1, 1, START_MS).delay_ms, 400);
    redis_do("FLUSHALL");
    redis_do("HSET 2 epoch %s", text("%llu 0", START_MS * 1000));
    ASSERT_COUNT(charge_as(&newcomer, &model, 1, 1, START_MS + 100).delay_ms, 300);
    ASSERT_COUNT(charge_as(&newcomer, &model, 1, 1, START_MS + 399).delay_ms, 1);
    cr_assert(charge_as(&newcomer, &model, 1, 1, START_MS + 5000).admitted);

    /* A share has come back. What does not fit even now need not wait. */
    ASSERT_COUNT(spent_after(&spender, &model, START_MS + 6000), 81);
    ASSERT_COUNT(charge_as(&newcomer, &model, 1, 9, START_MS + 6100).delay_ms, 300);
    ASSERT_COUNT(charge_as(&newcomer, &model, 1, 10, START_MS + 6100).delay_ms, 0);
    cr_assert(charge_as(&newcomer, &model, 1, 9, START_MS + 6400).admitted);

    /* The count is evicted, and its shares tell of it. */
    redis_do("DEL 0");
    ASSERT_COUNT(charge_as(&newcomer, &model, 1, 1, START_MS + 9000).delay_ms, 400);
}

/* Over this pause the refill is 1/period of a token short of whole, which a double would lose. */
Test(script, a_bucket_is_exact_at_the_largest_rate)
{
    const struct model model = {.limit = {MODEL_BUCKET, STRICT_MAX_AMOUNT - 1, XL_MAX_PERIOD_MS - 1,
                                          .burst = STRICT_MAX_AMOUNT}};
    const struct model_limit *limit = &model.limit;
    const uint64_t pause_ms = 919183986;

    ASSERT_COUNT(pause_ms * limit->amount % limit->period_ms, limit->period_ms - 1);
    redis_do("EVAL %s 0 %llu %llu",
             "redis.call('SET', 0, cmsgpack.pack({0 + ARGV[1], 0 + ARGV[2], 0}))", START_MS,
             (unsigned long long)limit->burst);
    ASSERT_COUNT(decide(&model, 1, START_MS + pause_ms).of[0].remaining,
                 pause_ms * limit->amount / limit->period_ms - 1);
}

Test(script, garbage_and_a_clock_set_back_heal_within_a_period)
{
    static const char *const damages[] = {
        "redis.call('SET', 0, 'text')",
        "redis.call('SET', 0, '')",
        "redis.call('MSET', 0, cmsgpack.pack({}), 1, 'no hash of shares')",
        "redis.call('SET', 0, cmsgpack.pack({})) redis.call('HSET', 1, 0, 'text', 9, 'text')",
        "redis.call('SET', 0, '\\221\\255\\255\\255\\255')",
        "redis.call('LPUSH', 0, 'a list')",
        "redis.call('SET', 0, cmsgpack.pack({1, 'a', {}}))",
        "redis.call('SET', 0, cmsgpack.pack({0/0, -5, 1/0}))",
        "redis.call('SET', 0, cmsgpack.pack({9e13, 9e13, 9e13}))",
        "redis.call('SET', 0, cmsgpack.pack({1.9e12, 1.9e12, 2.5, 7}))",
    };

    for (enum model_algorithm algorithm = 0; algorithm < MODEL_LEAKY; algorithm++) {
        for (size_t i = 0; i < ARRAY_SIZE(damages); i++) {
            const struct model model = {.limit = {algorithm, 3, 10000, .burst = 3}};
            unsigned admitted = 0;

            redis_do("FLUSHALL");
            redis_do("EVAL %s 0", damages[i]);
            decide(&model, 1, START_MS);
            for (int request = 0; request < 5; request++)
                admitted += decide(&model, 1, START_MS + 15000).admitted;
            cr_assert(admitted == 3, "%u after %s, algorithm %d", admitted, damages[i], algorithm);
        }
    }
}

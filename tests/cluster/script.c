/* The strict script in a real Redis, on a set clock, against the reference model. */
#include <inttypes.h>

#include "cluster/scripts.h"
#include "model/model.h"
#include "model/random.h"
#include "policy/policy.h"
#include "redis.h"

#define START_MS 1800000000000ULL

/* Stands before the script. The last argument is the time, by which keys expire too. */
static const char set_clock[] =
    "local real, clock = redis, tonumber(table.remove(ARGV))\n"
    "local function run(how, command, key, ...)\n"
    "  if command == 'TIME' then return {math.floor(clock / 1000), clock % 1000 * 1000} end\n"
    "  local ends, words = tonumber(real.call('HGET', 'ends', key)), {...}\n"
    "  if ends and ends < clock then real.call('DEL', key) end\n"
    "  if command == 'PTTL' then return ends and ends - clock or -1 end\n"
    "  if command == 'GET' then return how(command, key) end\n"
    "  if command == 'SET' then real.call('SET', key, words[1]) end\n"
    "  real.call('HSET', 'ends', key, string.format('%d', clock + words[#words]))\n"
    "end\n"
    "local redis = {call = function(...) return run(real.call, ...) end,\n"
    "               pcall = function(...) return run(real.pcall, ...) end}\n";

static const char *digest;

struct verdict {
    bool admitted;
    size_t key;
    uint64_t remaining;
    uint64_t wait_ms;
    uint64_t whole_in_ms;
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

static struct verdict decide(const struct model *models, size_t count, uint64_t now_ms)
{
    static const char *const algorithms[] = {"sliding", "fixed", "anchored", "bucket"};
    AUTO_QUERY struct query query = {0};

    query_add(&query, "EVALSHA");
    query_add(&query, digest);
    query_add_number(&query, count);
    for (size_t i = 0; i < count; i++)
        query_add_number(&query, i);
    for (size_t i = 0; i < count; i++) {
        query_add(&query, algorithms[models[i].limit.algorithm]);
        query_add_number(&query, models[i].limit.amount);
        query_add_number(&query, models[i].limit.period_ms);
        query_add_number(&query, models[i].limit.burst);
    }
    query_add_number(&query, now_ms);

    AUTO_REPLY redisReply *reply = redis_ask_query(&query);
    redisReply *const *at = reply->element;

    return (struct verdict){at[0]->integer, at[1]->integer - 1, at[2]->integer, at[3]->integer,
                            at[4]->integer};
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
        now_ms += random_pause(&random, &model.limit, verdict.wait_ms);
        verdict = decide(&model, 1, now_ms);
        refused += !verdict.admitted;
        require_no_fault(seed, step, model_check(&model, now_ms, 1, verdict.admitted));
        require_no_fault(seed, step, model_check_wait(&model, now_ms, verdict.wait_ms));

        const uint64_t room = model_room(&model, now_ms);

        if (is_exact ? verdict.remaining != room : verdict.remaining > room)
            require_no_fault(seed, step, "the room left is wrong");
    }
    if (model_room(&model, now_ms + verdict.whole_in_ms) !=
        (model.limit.algorithm == MODEL_BUCKET ? model.limit.burst : model.limit.amount))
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
            const struct verdict verdict = decide(models, ARRAY_SIZE(models), now_ms);
            size_t tightest = 0;

            for (size_t i = 0; i < ARRAY_SIZE(models); i++)
                if (model_room(&models[i], now_ms) < model_room(&models[tightest], now_ms))
                    tightest = i;
            if (verdict.key != tightest ||
                verdict.admitted != (model_room(&models[tightest], now_ms) > 0))
                require_no_fault(seed, step, "the wrong rule decided");
            for (size_t i = 0; i < ARRAY_SIZE(models) && verdict.admitted; i++)
                model_add(&models[i], now_ms, 1);
            now_ms += random_magnitude(&random, 1, 500) - 1;
        }
        for (size_t i = 0; i < ARRAY_SIZE(models); i++)
            model_free(&models[i]);
    }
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
    ASSERT_COUNT(decide(&model, 1, START_MS + pause_ms).remaining,
                 pause_ms * limit->amount / limit->period_ms - 1);
}

Test(script, garbage_and_a_clock_set_back_heal_within_a_period)
{
    static const char *const damages[] = {
        "redis.call('SET', 0, 'text')",
        "redis.call('SET', 0, '')",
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

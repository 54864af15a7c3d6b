/* Subjects, customers' own amounts, shared budgets and settled costs, before the judge. */
#include "harness/api.h"
#include "model/model.h"
#include "model/random.h"
#include "store/backup.h"
#include "store/restore.h"
#include "support/privilege.h"

#define FEBRUARY_2028_MS 1832976000000ULL
#define PAID             "tier paid keys /6\n"
#define AMOUNTS          "tier paid keys /6 amount r=quota\n"

enum {
    SOURCES = 4096
};

static struct api the_api, *const api = &the_api;

static void start(void)
{
    require_privilege();
    api_open(api, SOURCES);
    wait_ms(&api->rig, FEBRUARY_2028_MS - api->rig.now_ms);
}

static void finish(void)
{
    api_close(api);
}

TestSuite(plans, .init = start, .fini = finish);

static void reboot(const char *policy, uint64_t down_ms)
{
    CLEANUP(store_close) struct store backup = {0};
    char path[] = "/tmp/xdplimit-backup-XXXXXX";
    AUTO_CLOSE const int fd = mkstemp(path);
    const uint64_t now_ms = api->rig.now_ms;
    struct backup_counts counts;

    MUST(fd >= 0);
    ASSERT_OK(backup_write(api->rig.limiter, path, &counts));
    finish();
    start();
    wait_ms(&api->rig, now_ms + down_ms - api->rig.now_ms);
    api_apply(api, policy);
    ASSERT_OK(backup_open(path, &backup));
    MUST(unlink(path) == 0);
    ASSERT_OK(restore_all(api->rig.limiter, &backup, RESTORE_BACKUP, &counts));
}

static struct prefix address(uint64_t number)
{
    return (struct prefix){{(0x0a000000 + number) << 32, 0}, XL_IPV4, 32};
}

static unsigned crowd(const char *stem, unsigned subjects, unsigned each)
{
    unsigned passed = 0;

    for (unsigned i = 0; i < subjects; i++) {
        AUTO_FREE char *name = format_text("%s%u", stem, i);

        passed += CALLS(api, each, .subject = name, .source = address(99));
    }
    return passed;
}

Test(plans, a_subject_has_one_budget_from_any_address)
{
    unsigned passed = 0;

    api_apply(api, "limit r 3/h requests per subject");
    for (unsigned i = 0; i < 6; i++)
        passed += CALLS(api, 1, .subject = "ann", .source = address(i));
    ASSERT_COUNT(passed, 3);
    ASSERT_COUNT(crowd("user", 6, 4), 18);
    ASSERT_COUNT(CALLS(api, 4, .source = address(99)), 3);
    ASSERT_COUNT(CALLS(api, 4, .subject = "Ann"), 3);
}

Test(plans, a_crowd_of_subjects_resets_nobody_and_then_counts_by_address)
{
    api_apply(api, PAID "limit r 3/h requests per subject route login\n"
                        "limit tenants 3/h requests per subject route api\n"
                        "limit pro 3/h requests per key route api");
    ASSERT_COUNT(CALLS(api, 1, .subject = "ann", .route = "login"), 1);
    ASSERT_COUNT(CALLS(api, 3, .subject = "bob", .route = "login"), 3);
    for (int hour = 0; hour < 4; hour++, wait_ms(&api->rig, HOUR_MS + MINUTE_MS)) {
        unsigned passed = 0;

        for (unsigned i = 0; i < 3 * SOURCES; i++) {
            AUTO_FREE char *name = format_text("%d-%u", hour, i);

            passed += CALLS(api, 3, .subject = name, .route = "login", .source = address(1));
        }
        ASSERT_COUNT(passed, 3 * (SOURCES - (hour ? 0 : 2)) + 3);
        cr_assert(ledger_forgetful_rules(api->rig.limiter, api->snapshot.compiled,
                                         XL_TABLE_API_KEYS) == 1);
        ASSERT_COUNT(CALLS(api, 4, .subject = "ann", .route = "login"), hour ? 3 : 2);
        ASSERT_COUNT(CALLS(api, 4, .subject = "bob", .route = "login"), 0);
        ASSERT_COUNT(CALLS(api, 2, .subject = "shop", .route = "api", .key = 1) +
                         CALLS(api, 2, .subject = "shop", .route = "api", .key = 3),
                     3);
    }
    ASSERT_BETWEEN(api->rig.limiter->control->request_entries, SOURCES, 4LL * SOURCES);
}

Test(plans, a_banned_subject_keeps_its_name_through_a_crowd_and_a_reboot)
{
    static const char policy[] = "limit r 1/h requests per subject ban 1day";
    CLEANUP(bans_free) struct bans bans = {0};
    char name[SUBJECT_TEXT_SIZE];

    api_apply(api, policy);
    ASSERT_COUNT(CALLS(api, 2, .subject = "Zoë <z@example.org>"), 1);
    crowd("user", SOURCES - 1, 1);
    reboot(policy, 2 * HOUR_MS);
    ASSERT_OK(bans_read(api->rig.limiter, api->snapshot.compiled, &bans));
    ASSERT_COUNT(bans.count, 1);
    ASSERT_TEXT(subject_format(bans.items[0].subject, api->snapshot.written, name),
                "Zoë <z@example.org>");
    ASSERT_COUNT(CALL(api, .subject = "Zoë <z@example.org>"), BANNED);
    ASSERT_COUNT(CALL(api), PASSED);
}

Test(plans, an_own_bucket_refills_at_its_own_rate_across_a_reboot)
{
    static const char policy[] = AMOUNTS "limit r 10/h requests per customer bucket";

    api_apply(api, policy);
    ASSERT_COUNT(CALLS(api, 700, .key = 1, .amount = 600), 600);
    ASSERT_COUNT(CALLS(api, 20, .key = 3), 10);
    reboot(policy, 30 * MINUTE_MS);
    ASSERT_COUNT(CALLS(api, 700, .key = 1, .amount = 600), 300);
    ASSERT_COUNT(CALLS(api, 20, .key = 3), 5);
}

Test(plans, spending_and_credits_follow_a_budget_to_another_rule)
{
    static const char *const keys[] = {"per customer", "per subject", "per total", "per source"};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        AUTO_FREE char *small = format_text(PAID "limit small 10/month requests %s", keys[i]);
        AUTO_FREE char *large =
            format_text(PAID "limit large 100/month requests %s budget small", keys[i]);

        api_apply(api, small);
        ASSERT_COUNT(CALLS(api, 11, .key = 1, .subject = "ann"), 10);
        api_apply(api, large);
        ASSERT_COUNT(CALLS(api, 50, .key = 1, .subject = "ann"), 50);
        reboot(large, MINUTE_MS);
        ASSERT_COUNT(CALLS(api, 50, .key = 1, .subject = "ann"), 40);
        api_apply(api, small);
        ASSERT_COUNT(CALLS(api, 1, .key = 1, .subject = "ann"), 0);
    }
}

Test(plans, a_request_pays_a_shared_budget_once_by_the_lowest_limit)
{
    api_apply(api, PAID "limit all 10/h requests per customer\n"
                        "limit export 4/h requests route export per customer budget all");
    api_credit(api, "c0", "export", 2);
    ASSERT_COUNT(CALLS(api, 9, .key = 1, .route = "export"), 6);
    ASSERT_COUNT(CALLS(api, 9, .key = 2), 6);
}

Test(plans, what_no_longer_counts_is_not_given_back_from_later_spending)
{
    static const char *const algorithms[] = {"sliding", "fixed", "anchored", "bucket"};

    for (size_t i = 0; i < ARRAY_SIZE(algorithms); i++) {
        AUTO_FREE char *policy = format_text("limit r 10/min requests %s", algorithms[i]);

        api_apply(api, policy);
        ASSERT_COUNT(CALL(api, .cost = 10), PASSED);
        wait_ms(&api->rig, 2 * MINUTE_MS);
        ASSERT_COUNT(CALL(api, .cost = 10), PASSED);
        wait_ms(&api->rig, 2 * SECOND_MS);
        SETTLE(api, -10, 2 * MINUTE_MS + 2 * SECOND_MS);
        ASSERT_COUNT(CALLS(api, 1), 0);
        SETTLE(api, -4, 2 * SECOND_MS);
        ASSERT_COUNT(CALLS(api, 9), 4);
        SETTLE(api, -1000, 0);
        ASSERT_COUNT(CALLS(api, 20), 10);
    }
}

/* Two plans share a budget, and the first has amounts. A bucket's rate stays, as it is set lazily.
 */
static void play(struct model *model, struct call_by call, uint64_t large, uint64_t seed)
{
    struct random random = {seed};

    for (unsigned step = 0; step < 1000; step++) {
        const uint64_t now_ms = api->rig.now_ms;
        struct model_limit limit = model->limit;

        if (limit.algorithm != MODEL_BUCKET && random_one_in(&random, 20)) {
            const bool is_large = random_one_in(&random, 2);

            call.route = is_large ? "large" : "";
            call.amount = call.subject ? call.amount : random_between(&random, 17, 200);
            limit.amount = is_large ? large : call.amount;
            model_change(model, now_ms, limit);
        }
        call.cost = random_magnitude(&random, 1, 100);
        call.source = address(step);

        const bool admitted = api_call(api, call) == PASSED;
        const char *fault = model_check_whole(model, now_ms, call.cost, admitted);
        const int64_t correction = (int64_t)(random_magnitude(&random, 1, 300) - 1 - call.cost);

        cr_assert(!fault, "seed %lu, step %u: %s", seed, step, fault);
        if (admitted && correction && random_one_in(&random, 2)) {
            api_settle(api, correction, 0, call);
            model_settle(model, now_ms, correction);
        }
        wait_ms(&api->rig, random_magnitude(&random, 1, limit.period_ms / 2));
    }
}

Test(plans, random_amounts_changes_of_plan_and_settlements_follow_the_model)
{
    for (uint64_t seed = 0; seed < 4 * ARRAY_SIZE(quota_kinds); seed++) {
        CLEANUP(model_free)
        struct model model = {.limit = quota_kinds[seed % ARRAY_SIZE(quota_kinds)].limit};
        const bool by_subject = seed % 2;
        const struct call_by call = {
            .key = 1, .subject = by_subject ? "ann" : NULL, .amount = by_subject ? 20 : 30 + seed};
        AUTO_FREE char *policy = format_text(
            "%1$slimit r 20/%2$s requests %3$s not route large budget b%4$lu\n"
            "limit large 250/%2$s requests %3$s route large budget b%4$lu",
            by_subject ? PAID : AMOUNTS, quota_kinds[seed % ARRAY_SIZE(quota_kinds)].words,
            by_subject ? "per subject" : "per customer", seed);

        api_apply(api, policy);
        model.limit.amount = call.amount;
        play(&model, call, 250, seed);
    }
}

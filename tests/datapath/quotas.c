/* Months, customers, costs and credits, in the real programs. */
#include "harness/api.h"
#include "kernel/state/credits.h"
#include "model/model.h"
#include "model/random.h"
#include "store/backup.h"
#include "store/restore.h"
#include "support/privilege.h"

#define FEBRUARY_2028_MS 1832976000000ULL
#define PAID             "tier paid keys /6\n"

static struct api the_api, *const api = &the_api;

static void start(void)
{
    require_privilege();
    api_open(api, 0);
    wait_ms(&api->rig, FEBRUARY_2028_MS - api->rig.now_ms);
}

static void finish(void)
{
    api_close(api);
}

TestSuite(quotas, .init = start, .fini = finish);

static struct frame packet_from(const char *source)
{
    return UDP(ip(source), 53);
}

Test(quotas, a_month_is_the_calendars_for_requests_and_packets)
{
    api_apply(api, "limit plan 3/month requests\nlimit wire 2/month");
    wait_ms(&api->rig, 10 * DAY_MS);
    ASSERT_COUNT(CALLS(api, 5), 3);
    EXPECT(&api->rig, "++l", packet_from("192.0.2.7"));
    ASSERT_COUNT(BUDGET(api, "plan").wait_ms, 19 * DAY_MS);
    wait_ms(&api->rig, 19 * DAY_MS - 1);
    ASSERT_COUNT(CALLS(api, 1), 0);
    EXPECT(&api->rig, "l", packet_from("192.0.2.7"));
    wait_ms(&api->rig, 1);
    ASSERT_COUNT(CALLS(api, 5), 3);
    EXPECT(&api->rig, "++l", packet_from("192.0.2.7"));
    ASSERT_COUNT(BUDGET(api, "plan").whole_in_ms, 31 * DAY_MS);
}

Test(quotas, a_customers_keys_share_its_budget_and_its_ban)
{
    CLEANUP(bans_free) struct bans bans = {0};
    char name[SUBJECT_TEXT_SIZE];

    api_apply(api, "tier paid keys /3\nlimit plan 5/month requests per customer ban 1h after 3");
    ASSERT_COUNT(CALLS(api, 3, .key = 1) + CALLS(api, 3, .key = 2), 5);
    ASSERT_COUNT(CALLS(api, 5, .key = 3), 5);
    ASSERT_COUNT(CALLS(api, 5), 5);
    api_apply(api, PAID "limit plan 5/month requests per customer ban 1h after 3");
    ASSERT_COUNT(CALLS(api, 3, .key = 4), 0);
    ASSERT_COUNT(CALL(api, .key = 3), BANNED);
    ASSERT_OK(bans_read(api->rig.limiter, api->snapshot.compiled, &bans));
    ASSERT_COUNT(bans.count, 1);
    ASSERT_TEXT(subject_format(bans.items[0].subject, api->snapshot.written, name), "c1");
}

Test(quotas, a_cost_is_charged_to_all_rules_or_to_none)
{
    api_apply(api, PAID "limit plan 100/month requests per customer\n"
                        "limit burst 10/s requests per key bucket\n"
                        "limit all 25/h requests per total anchored");
    ASSERT_COUNT(CALL(api, .key = 1, .cost = 11), LIMITED);
    ASSERT_COUNT(BUDGET(api, "burst", .key = 1, .cost = 11).wait_ms, XL_FOREVER);
    ASSERT_COUNT(CALLS(api, 2, .key = 1, .cost = 7), 1);
    ASSERT_COUNT(BUDGET(api, "burst", .key = 1, .cost = 7).wait_ms, 400);
    ASSERT_COUNT(CALLS(api, 2, .key = 1, .cost = 3) + CALLS(api, 2, .key = 2, .cost = 10), 2);
    ASSERT_COUNT(CALL(api, .key = 3, .cost = 6), LIMITED);
    ASSERT_COUNT(BUDGET(api, "plan", .key = 2).remaining, 80);
    ASSERT_COUNT(BUDGET(api, "plan", .key = 3).remaining, 100);
    ASSERT_COUNT(BUDGET(api, "all").remaining, 5);
    ASSERT_COUNT(counters_of(&api->rig, "plan").passed.packets, 3);
}

Test(quotas, an_overruled_cost_is_taken_back_whole)
{
    api_apply(api, PAID "limit plan 10/h requests per customer shared strict");

    struct judgement judgement = {.ask = api_question(api, (struct call_by){.key = 1, .cost = 4})};

    judgement.ask.provisional = 1;
    for (int i = 0; i < 2; i++, wait_ms(&api->rig, 5))
        cr_assert(judge_request(&api->judge, &judgement));
    ASSERT_COUNT(BUDGET(api, "plan", .key = 1).remaining, 2);
    judgement.verdict = (struct xl_verdict){judgement.verdict.rules, XL_REASON_LIMIT, 1};
    for (int i = 0; i < 2; i++)
        cr_assert(judge_confirm(&api->judge, &judgement));
    ASSERT_COUNT(BUDGET(api, "plan", .key = 1).remaining, 10);
}

Test(quotas, a_look_charges_counts_and_bans_nothing)
{
    api_apply(api, "limit plan 2/min requests anchored ban 1h");
    ASSERT_COUNT(CALLS(api, 5, .only_looks = true), 5);
    cr_assert(!BUDGET(api, "plan").tracked);
    ASSERT_COUNT(CALLS(api, 2), 2);
    ASSERT_COUNT(CALLS(api, 5, .only_looks = true), 0);
    ASSERT_COUNT(ban_count(&api->rig), 0);
    ASSERT_COUNT(stats_of(&api->rig).requests_admitted + stats_of(&api->rig).requests_refused, 2);
    wait_ms(&api->rig, 2 * MINUTE_MS);
    ASSERT_COUNT(CALL(api, .only_looks = true), PASSED);
    wait_ms(&api->rig, 30 * SECOND_MS);
    ASSERT_COUNT(CALLS(api, 2), 2);
    ASSERT_COUNT(BUDGET(api, "plan").wait_ms, MINUTE_MS);
}

Test(quotas, a_credit_adds_to_this_period_alone)
{
    api_apply(api, PAID "limit plan 10/month requests per customer");
    ASSERT_COUNT(CALLS(api, 11, .key = 1), 10);
    api_credit(api, "c0", "plan", 5);
    api_credit(api, "c0", "plan", 20);
    api_credit(api, "c1", "plan", 5);
    ASSERT_COUNT(BUDGET(api, "plan", .key = 3).remaining, 15);
    ASSERT_COUNT(BUDGET(api, "plan", .key = 1).limit, 35);
    ASSERT_COUNT(CALLS(api, 2, .key = 2, .cost = 15), 1);
    ASSERT_COUNT(BUDGET(api, "plan", .key = 1, .cost = 11).wait_ms, XL_FOREVER);
    ASSERT_COUNT(CALLS(api, 11, .key = 5), 10);
    api_apply(api, PAID "limit plan 11/month requests per customer");
    ASSERT_COUNT(CALLS(api, 20, .key = 1), 11);
    ASSERT_COUNT(BUDGET(api, "plan", .key = 1, .cost = 11).wait_ms, 29 * DAY_MS);
    wait_ms(&api->rig, 29 * DAY_MS);
    ASSERT_COUNT(CALLS(api, 20, .key = 1) + CALLS(api, 20, .key = 3), 22);
}

Test(quotas, a_backup_holds_credits_and_what_was_spent_of_them)
{
    static const char policy[] = PAID "limit plan 10/month requests per customer\n"
                                      "limit burst 10/h requests per customer bucket";
    CLEANUP(store_close) struct store backup = {0};
    char path[] = "/tmp/xdplimit-backup-XXXXXX";
    AUTO_CLOSE const int fd = mkstemp(path);
    struct backup_counts counts;

    api_apply(api, policy);
    api_credit(api, "c0", "plan", 20);
    api_credit(api, "c0", "burst", 30);
    ASSERT_COUNT(CALLS(api, 25, .key = 1), 25);
    MUST(fd >= 0);
    ASSERT_OK(backup_write(api->rig.limiter, path, &counts));
    finish();
    start();
    api_apply(api, policy);
    ASSERT_OK(backup_open(path, &backup));
    MUST(unlink(path) == 0);
    for (int time = 0; time < 2; time++) {
        ASSERT_OK(restore_all(api->rig.limiter, &backup, RESTORE_BACKUP, &counts));
        ASSERT_COUNT(BUDGET(api, "plan", .key = 2).remaining, 5);
        ASSERT_COUNT(BUDGET(api, "burst", .key = 2).remaining, 15);
    }
    ASSERT_COUNT(CALLS(api, 9, .key = 2), 5);
}

Test(quotas, what_keyless_requests_earn_does_not_fall_on_a_key)
{
    api_apply(api, PAID "limit free 2/h requests not from @paid ban 10min all\n"
                        "limit plan 3/h requests from @paid per key ban 1min all");
    ASSERT_COUNT(CALL(api, .key = 1), PASSED);
    ASSERT_COUNT(CALLS(api, 3) + CALLS(api, 3, .source = ip("192.0.2.8")), 4);
    ASSERT_COUNT(CALL(api), BANNED);
    ASSERT_COUNT(CALL(api, .key = 1), PASSED);
    EXPECT(&api->rig, "+", packet_from("192.0.2.7"));
    EXPECT(&api->rig, "b", packet_from("192.0.2.8"));
    ASSERT_COUNT(CALLS(api, 2, .key = 1), 1);
    ASSERT_COUNT(CALL(api, .key = 1), BANNED);
}

Test(quotas, a_key_does_not_shield_an_address_from_the_bans_of_packet_rules)
{
    api_apply(api, PAID "limit free 1/h requests not from @paid ban 10min all\n"
                        "limit wire 2/h ban 10min");
    ASSERT_COUNT(CALLS(api, 1, .key = 1) + CALLS(api, 2), 2);
    EXPECT(&api->rig, "++lb", packet_from("192.0.2.7"));
}

Test(quotas, a_key_meets_the_bans_of_rules_that_match_it_and_bans_by_hand)
{
    api_apply(api, PAID "limit each 2/h requests ban 10min");
    ASSERT_COUNT(CALLS(api, 3), 2);
    ASSERT_COUNT(CALL(api, .key = 1), BANNED);
    ban(&api->rig, ip("192.0.2.8"), HOUR_MS);
    ASSERT_COUNT(CALL(api, .source = ip("192.0.2.8"), .key = 1), BANNED);
}

static void call_as_modelled(struct model *model, uint64_t cost, uint64_t seed)
{
    const struct call_by call = {.key = 1 + cost % 2, .cost = cost};
    const bool has_room = !api_budget(api, "r", call).wait_ms;
    const bool admitted = api_call(api, call) == PASSED;
    const char *fault = model_check_whole(model, api->rig.now_ms, cost, admitted);

    if (fault || has_room != admitted)
        cr_assert_fail("seed %lu: %s", seed, fault ?: "the budget that commands read disagrees");
}

Test(quotas, random_costs_and_credits_follow_the_model)
{
    for (uint64_t seed = 0; seed < 4 * ARRAY_SIZE(quota_kinds); seed++) {
        struct random random = {seed};
        CLEANUP(model_free)
        struct model model = {.limit = quota_kinds[seed % ARRAY_SIZE(quota_kinds)].limit};

        model.limit.amount = random_between(&random, 17, 200);

        AUTO_FREE char *policy =
            format_text(PAID "limit r %lu/%s requests per customer", model.limit.amount,
                        quota_kinds[seed % ARRAY_SIZE(quota_kinds)].words);

        api_apply(api, policy);
        for (unsigned step = 0; step < 1000; step++) {
            const uint64_t cost = random_magnitude(&random, 1, 300);
            const uint64_t due_ms = BUDGET(api, "r", .key = 1 + cost % 2, .cost = cost).wait_ms;

            if (due_ms && due_ms != XL_FOREVER && random_one_in(&random, 4)) {
                wait_ms(&api->rig, due_ms - 1);
                cr_assert(CALL(api, .key = 1, .cost = cost) == LIMITED, "seed %lu: early", seed);
                wait_ms(&api->rig, 1);
                cr_assert(!BUDGET(api, "r", .key = 1, .cost = cost).wait_ms, "seed %lu: late",
                          seed);
            }
            call_as_modelled(&model, cost, seed);
            if (random_one_in(&random, 30)) {
                api_credit(api, "c0", "r", cost);
                model_credit(&model, api->rig.now_ms, cost);
            }
            wait_ms(&api->rig, random_magnitude(&random, 1, model.limit.period_ms / 2));
        }
    }
}

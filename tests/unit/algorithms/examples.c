/* Cases worked out by hand, which hold the model to the manual too. */
#include "fixture.h"

Test(algorithm_examples, two_a_minute)
{
    static const uint64_t seconds[] = {30, 50, 55, 60, 65, 89, 90, 91, 110, 120};
    static const char *const expected[] = {
        [MODEL_SLIDING] = "++....+.+.",  [MODEL_FIXED] = "++.++....+",
        [MODEL_ANCHORED] = "++....++..", [MODEL_BUCKET] = "++.+..+..+",
        [MODEL_LEAKY] = "+..+..+..+",
    };

    for (enum model_algorithm algorithm = 0; algorithm < MODEL_ALGORITHMS; algorithm++) {
        AUTO_KEY key = key_under((struct model_limit){algorithm, 2, .period_ms = MINUTE_MS});
        CLEANUP(model_free) struct model ideal = {.limit = key.model.limit};
        char by_product[ARRAY_SIZE(seconds) + 1] = "", by_model[ARRAY_SIZE(seconds) + 1] = "";

        for (size_t i = 0; i < ARRAY_SIZE(seconds); i++) {
            const uint64_t now_ms = START_MS + seconds[i] * SECOND_MS;

            by_product[i] = key_charge(&key, now_ms, 1).admitted ? '+' : '.';
            by_model[i] = model_charge(&ideal, now_ms, 1) ? '+' : '.';
        }
        ASSERT_TEXT(by_product, expected[algorithm]);
        ASSERT_TEXT(by_model, expected[algorithm]);
    }
}

Test(algorithm_examples, a_refusal_at_second_55_of_60_waits_5)
{
    for (enum model_algorithm algorithm = 0; algorithm < MODEL_ALGORITHMS; algorithm++) {
        AUTO_KEY key = key_under((struct model_limit){algorithm, 1, .period_ms = MINUTE_MS});

        ASSERT_COUNT(key_burst(&key, START_MS, 2), 1);
        ASSERT_COUNT(key_charge(&key, START_MS + 55 * SECOND_MS, 1).wait_ms, 5 * SECOND_MS);
    }
}

Test(algorithm_examples, only_a_fixed_window_admits_twice_around_its_edge)
{
    for (enum model_algorithm algorithm = 0; algorithm < MODEL_LEAKY; algorithm++) {
        AUTO_KEY key = key_under((struct model_limit){algorithm, 100, .period_ms = MINUTE_MS});

        ASSERT_COUNT(key_burst(&key, START_MS - 1, 150), 100);
        ASSERT_COUNT(key_burst(&key, START_MS, 150), algorithm == MODEL_FIXED ? 100 : 0);
    }
}

Test(algorithm_examples, a_large_packet_is_paid_off_before_the_next)
{
    for (enum model_algorithm algorithm = 0; algorithm < MODEL_LEAKY; algorithm++) {
        AUTO_KEY key = key_under((struct model_limit){algorithm, 1000, .period_ms = SECOND_MS});

        cr_assert(key_charge(&key, START_MS, 3500).admitted);
        ASSERT_COUNT(key_room(&key, START_MS + 2500), 0);
        ASSERT_COUNT(key_room(&key, START_MS + 3000), 500);
        ASSERT_COUNT(key_room(&key, START_MS + 4000), 1000);
    }
}

Test(algorithm_examples, raising_the_amount_pays_debt_first)
{
    for (enum model_algorithm algorithm = 0; algorithm < MODEL_LEAKY; algorithm++) {
        AUTO_KEY key = key_under((struct model_limit){algorithm, 1000, .period_ms = SECOND_MS});

        cr_assert(key_charge(&key, START_MS, 1500).admitted);
        key_change(&key, START_MS, 2000);
        ASSERT_COUNT(key_burst(&key, START_MS, 600), 500);
    }
}

Test(algorithm_examples, a_bucket_that_shrinks_is_empty_and_not_in_debt)
{
    AUTO_KEY key = key_under((struct model_limit){MODEL_BUCKET, 1000, .period_ms = SECOND_MS});

    ASSERT_COUNT(key_burst(&key, START_MS, 900), 900);
    key_change(&key, START_MS, 10);
    ASSERT_COUNT(key_charge(&key, START_MS, 1).wait_ms, 100);
}

Test(algorithm_examples, a_sliding_window_raised_past_16_still_returns_room_on_time)
{
    AUTO_KEY key = key_under((struct model_limit){MODEL_SLIDING, 16, .period_ms = HOUR_MS});

    for (uint64_t i = 0; i < 16; i++)
        cr_assert(key_charge(&key, START_MS + i, 1).admitted);
    key_change(&key, START_MS + 16, 1000);
    for (uint64_t minute = 1; minute < 200; minute++)
        ASSERT_COUNT(key_burst(&key, START_MS + minute * MINUTE_MS, 15), 15);
}

Test(algorithm_examples, a_leaky_queue_holds_one_in_service_and_its_length_behind)
{
    AUTO_KEY key = key_under((struct model_limit){MODEL_LEAKY, 10, SECOND_MS, .queue = 3});

    for (uint64_t place = 0; place <= 3; place++) {
        ASSERT_COUNT(model_delay(&key.model, START_MS), place * 100);
        cr_assert(key_charge(&key, START_MS, 1).admitted);
    }
    ASSERT_COUNT(key_burst(&key, START_MS + 99, 5), 0);
    ASSERT_COUNT(key_burst(&key, START_MS + 100, 5), 1);
    ASSERT_COUNT(key_burst(&key, START_MS + DAY_MS, 5), 4);
}

Test(algorithm_examples, the_model_objects_to_wrong_decisions)
{
    CLEANUP(model_free) struct model model = {.limit = {MODEL_SLIDING, 20, .period_ms = 1600}};

    ASSERT_TEXT(model_check(&model, START_MS, 1, false), "refused with room left");
    model_add(&model, START_MS, 20);
    ASSERT_TEXT(model_check_wait(&model, START_MS, 1599), "the wait is too short");
    ASSERT_TEXT(model_check_wait(&model, START_MS, 1701), "the wait is too long");
    ASSERT_TEXT(model_check(&model, START_MS + 1599, 1, true), "admitted with no room left");
    cr_assert_null(model_check(&model, START_MS + 1699, 1, false));
    ASSERT_TEXT(model_check(&model, START_MS + 1700, 1, false), "refused with room left");
}

/* Calendar months, against the C library's calendar in the model. */
#include <time.h>

#include "fixture.h"

static struct key monthly_key(uint64_t amount)
{
    struct key key =
        key_under((struct model_limit){MODEL_FIXED, amount, 31 * DAY_MS, .monthly = true});

    key.limit.period_ms = XL_MONTH_MS;
    return key;
}

static uint64_t first_of(int year, int month)
{
    return timegm(&(struct tm){.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = 1}) *
           SECOND_MS;
}

Test(months, each_day_of_five_centuries_is_in_its_month)
{
    for (int month = 1; month <= 12 * 500; month++) {
        const uint64_t start_ms = first_of(1970, month), end_ms = first_of(1970, month + 1);

        for (uint64_t day_ms = start_ms; day_ms < end_ms; day_ms += DAY_MS)
            if (xl_month_start(day_ms) != start_ms || xl_month_end(day_ms) != end_ms ||
                xl_month_end(day_ms + DAY_MS - 1) != end_ms)
                cr_assert_fail("at %lu", day_ms);
    }
}

Test(months, a_leap_february_has_29_days)
{
    AUTO_KEY key = monthly_key(2);

    ASSERT_COUNT(key_burst(&key, first_of(2028, 2) - 1, 5), 2);
    ASSERT_COUNT(key_burst(&key, first_of(2028, 2), 5), 2);
    ASSERT_COUNT(key_charge(&key, first_of(2028, 2), 1).wait_ms, 29 * DAY_MS);
    ASSERT_COUNT(key_burst(&key, first_of(2028, 3) - 1, 5), 0);
    ASSERT_COUNT(key_burst(&key, first_of(2028, 3), 5), 2);
}

Test(months, debt_is_paid_by_whole_months_of_any_length)
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        struct random random = {seed};
        AUTO_KEY key = monthly_key(random_between(&random, 1, 20));
        uint64_t now_ms = START_MS;

        key.seed = seed;
        for (unsigned step = 0; step < 200; step++) {
            now_ms += random_one_in(&random, 3)
                          ? xl_month_end(now_ms) - now_ms - random_one_in(&random, 2)
                          : random_magnitude(&random, 1, 200 * DAY_MS);
            key_charge(&key, now_ms, random_magnitude(&random, 1, 100));
        }
    }
}

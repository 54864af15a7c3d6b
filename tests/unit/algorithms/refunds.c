/* Taking back a charge after time has passed, as when Redis overrules it. */
#include "fixture.h"

Test(refunds, reach_the_closed_slices_of_a_sliding_window)
{
    const struct xl_limit limit = xl_limit_of(XL_SLIDING, 10, MINUTE_MS, 0, 0);
    struct xl_usage usage = {0};

    for (uint64_t i = 0; i < 3; i++)
        xl_spend(&usage, &limit, START_MS + i * SECOND_MS, 3, 0, false);
    xl_refund(&usage, &limit, 3);
    xl_refund(&usage, &limit, 4);
    ASSERT_COUNT(xl_room(&usage, &limit), 8);
    xl_advance(&usage, &limit, START_MS + MINUTE_MS);
    ASSERT_COUNT(xl_room(&usage, &limit), 10);
}

Test(refunds, leave_a_bucket_full_that_has_refilled_in_part)
{
    const struct xl_limit limit = xl_limit_of(XL_BUCKET, 10, MINUTE_MS, 10, 0);
    struct xl_usage usage = {0};

    xl_spend(&usage, &limit, START_MS, 1, 0, false);
    xl_advance(&usage, &limit, START_MS + SECOND_MS);
    xl_refund(&usage, &limit, 1);
    ASSERT_COUNT(xl_room(&usage, &limit), 10);
}

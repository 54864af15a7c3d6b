/* Telling a change of the TAI offset from a change of the time. */
#include "xdplimit/clock.h"

#include "e2e/harness/assertions.h"
#include "util/memory.h"

#define BOOT_MS 1800000000000LL

Test(utc, follows_the_tai_offset_and_no_other_jump)
{
    static const struct {
        int offset_s, jump_ms, expected_s;
    } cases[] = {
        {0, 37000, 37},  {0, 36999, 37}, {0, 37001, 37},  {0, 38000, 38},  {37, -37000, 0},
        {37, -36999, 0}, {0, 0, 0},      {37, 1, 37},     {0, 1000, 0},    {0, 36000, 0},
        {0, 37250, 0},   {0, -37000, 0}, {0, 3600000, 0}, {37, 37000, 37}, {37, -38000, 37},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const union xl_clock before = {.tai_offset_s = cases[i].offset_s, .boot_tai_ms = BOOT_MS};
        const union xl_clock after = xl_clock_follow(before, BOOT_MS + cases[i].jump_ms);

        cr_assert(after.tai_offset_s == cases[i].expected_s, "case %zu", i);
        cr_assert(xl_clock_follow(after, BOOT_MS + cases[i].jump_ms).word == after.word, "case %zu",
                  i);
    }
}

/* A host with no battery starts in 1970, and its time may then be set either way. */
Test(utc, follows_an_offset_that_is_set_after_the_time)
{
    union xl_clock clock = {.boot_tai_ms = 5};

    clock = xl_clock_follow(clock, BOOT_MS);
    clock = xl_clock_follow(clock, BOOT_MS - 420);
    ASSERT_COUNT(clock.tai_offset_s, 0);
    clock = xl_clock_follow(clock, BOOT_MS - 420 + 37000);
    ASSERT_COUNT(clock.tai_offset_s, 37);
}

/* The arithmetic of the newcomers guard's filter. */
#include <inttypes.h>

#include "e2e/harness/assertions.h"
#include "model/random.h"
#include "xdplimit/filter.h"

enum {
    LANES = 4,
    ACQUAINTANCES = XL_ACQUAINTANCE_WORDS * LANES,
};

static void acquaint_plainly(uint16_t order[ACQUAINTANCES], uint16_t print)
{
    size_t place = 0;

    while (place < ACQUAINTANCES - 1 && order[place] != print)
        place++;
    if (place >= LANES) {
        memmove(order + 1, order, place * sizeof(*order));
        order[0] = print;
    }
}

/* Fingerprints that differ by one are those that a comparison by lanes might confuse. */
Test(filter_lines, acquaintances_are_kept_by_how_recent_they_are)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct random random = {seed};
        uint16_t order[ACQUAINTANCES] = {0};
        __u64 words[XL_ACQUAINTANCE_WORDS] = {0};

        for (unsigned step = 0; step < 500; step++) {
            const uint64_t hash = random_next(&random) << 15 | random_between(&random, 0, 20);

            acquaint_plainly(order, xl_acquaintance_print(hash));
            xl_acquaint((__u64 *const[]){&words[0], &words[1], &words[2]}, hash);
            for (size_t i = 0; i < ACQUAINTANCES; i++)
                if ((uint16_t)(words[i / LANES] >> i % LANES * 16) != order[i])
                    cr_assert_fail("seed %" PRIu64 ", step %u, lane %zu", seed, step, i);
        }
    }
}

Test(filter_lines, a_zero_lane_is_found_and_no_other)
{
    static const uint16_t values[] = {0, 1, 2, 0x100, 0x7fff};

    for (unsigned choice = 0; choice < 5 * 5 * 5 * 5; choice++) {
        uint64_t word = 0;
        bool any = false;

        for (unsigned lane = 0, rest = choice; lane < LANES; lane++, rest /= 5) {
            word = word << 16 | values[rest % 5];
            any |= !values[rest % 5];
        }
        cr_assert_eq(xl_any_zero(xl_zero_lanes(word)), any, "%016" PRIx64, word);
    }
}

Test(filter_lines, fit_the_map)
{
    ASSERT_COUNT(xl_filter_lines(8 * 262144, 262144), 262144);
    ASSERT_COUNT(xl_filter_lines(65536 + 1024, 1024), 8320);
    ASSERT_COUNT(xl_filter_lines(4194304 + 1000000, 1000000), 1000000);
    ASSERT_COUNT(xl_filter_lines(4194304 + 16777216, 16777216), 5242880);
    ASSERT_COUNT(xl_filter_line(~0ULL, 8320), 8319ULL * XL_LINE_BUCKETS);
}

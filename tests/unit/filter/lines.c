/* The arithmetic of the newcomers guard's filter. */
#include <inttypes.h>

#include "e2e/harness/assertions.h"
#include "model/random.h"
#include "util/memory.h"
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
    static const struct {
        uint32_t buckets, sources, blocks, block_buckets;
    } cases[] = {
        {65536 + 1024, 1024, 8320, 8},
        {8 * 262144, 262144, 262144, 8},
        {4194304 + 700000, 700000, 815717, 6},
        {4194304 + 1000000, 1000000, 1298576, 4},
        {4194304 + 16777216, 16777216, 5242880, 4},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const struct xl_filter_shape shape = xl_filter_shape_of(cases[i].buckets, cases[i].sources);
        const uint32_t last_line = xl_filter_line(&shape, ~0ULL);

        ASSERT_COUNT(shape.blocks, cases[i].blocks);
        ASSERT_COUNT(shape.block_buckets, cases[i].block_buckets);
        ASSERT_COUNT(xl_first_packet_bucket(&shape, 0, 0), XL_LINE_BUCKETS);
        ASSERT_COUNT(xl_first_packet_bucket(&shape, last_line, ~0ULL),
                     (uint64_t)shape.blocks * shape.block_buckets - 1);
    }
}

/* A bucket of flows, and the marks of open ports. */
#include "e2e/harness/assertions.h"
#include "model/random.h"
#include "xdplimit/flow.h"

enum {
    NOW = 5000000
};

static void put(struct xl_flow_bucket *bucket, uint32_t fingerprint, uint32_t lifetime)
{
    cr_assert(
        xl_flow_put(bucket, (union xl_flow){.fingerprint = fingerprint, .end = NOW + lifetime}));
}

Test(flows, a_full_bucket_gives_up_the_one_that_ends_first)
{
    struct xl_flow_bucket bucket = {0};

    cr_assert_null(xl_flow_find(&bucket, 0, NOW));
    for (uint32_t flow = 1; flow <= XL_FLOW_WAYS; flow++)
        put(&bucket, flow, flow == 3 ? XL_FLOW_TICKET : XL_FLOW_ESTABLISHED);

    /* One that starts anew keeps its place. */
    put(&bucket, 5, XL_FLOW_BRIEF);
    cr_assert_not_null(xl_flow_find(&bucket, 3, NOW));
    for (uint32_t flow = 100; flow < 200; flow++)
        put(&bucket, flow, XL_FLOW_TICKET);
    for (uint32_t flow = 1; flow <= XL_FLOW_WAYS; flow++)
        ASSERT_COUNT(xl_flow_find(&bucket, flow, NOW) != NULL, flow != 3);
    cr_assert_not_null(xl_flow_find(&bucket, 199, NOW + XL_FLOW_TICKET - 1));
    cr_assert_null(xl_flow_find(&bucket, 199, NOW + XL_FLOW_TICKET));
}

Test(flows, a_port_is_open_for_as_long_as_its_longest_flow)
{
    struct random random = {1};
    uint32_t now = NOW, latest_end = 0;
    uint16_t mark = 0;

    /* Long enough for the mark to wrap many times. */
    for (unsigned step = 0; step < 100000; step++) {
        const uint32_t end =
            now + (random_one_in(&random, 500) ? XL_FLOW_ESTABLISHED : XL_FLOW_BRIEF);

        xl_keep_port_open(&mark, end, now);
        latest_end = xl_max(latest_end, end);
        if (!xl_port_time_left(mark, now) || !xl_port_time_left(mark, latest_end - 1) ||
            xl_port_time_left(mark, latest_end + (1 << XL_PORT_TIME_SHIFT)))
            cr_assert_fail("step %u", step);
        now += random_magnitude(&random, 0, 50000);
    }
}

Test(flows, every_bit_of_a_tuple_counts)
{
    struct random random = {1};
    const struct xl_seed seed = {{random_next(&random), random_next(&random), random_next(&random),
                                  random_next(&random), random_next(&random)}};
    uint32_t first = 0;

    /* Two addresses, two ports and the protocol. The first round flips nothing. */
    for (int bit = -1; bit < 2 * 128 + 2 * 16 + 8; bit++) {
        uint64_t words[5] = {0xc000020100000000, 0, 0xcb00710100000000, 0, 0x0601bb9c40};

        if (bit >= 0)
            words[bit / 64] ^= 1ULL << bit % 64;

        const uint32_t fingerprint = xl_flow_hash(&seed, &(struct xl_address){words[0], words[1]},
                                                  &(struct xl_address){words[2], words[3]},
                                                  words[4] >> 16, words[4], words[4] >> 32);

        if (bit < 0)
            first = fingerprint;
        else if (fingerprint == first)
            cr_assert_fail("bit %d", bit);
    }
}

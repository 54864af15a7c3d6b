/* Hints are withdrawn as their entries lapse, and never before. */
#include "harness/rig.h"

enum {
    SOURCES = 200
};

static unsigned hints_in(const struct rig *rig, enum map map)
{
    const uint64_t *words = rig->limiter->mapped[map].bytes;
    unsigned count = 0;

    for (size_t i = 0; i < rig->limiter->mapped[map].size / sizeof(*words); i++)
        count += __builtin_popcountll(words[i]);
    return count;
}

static struct frame answer_from(uint32_t server)
{
    return UDP(nth_source(XL_IPV4, server), 40000);
}

static void flows_are_hinted_while_they_live(struct rig *rig)
{
    BEGIN(rig, "limit closed 0/s udp");
    for (uint32_t i = 0; i < SOURCES; i++)
        send_out(rig, reversed(answer_from(i)));
    cr_assert_gt(hints_in(rig, MAP_FLOW_HINTS), SOURCES * 9 / 10);
    wait_ms(rig, 100 * SECOND_MS);
    EXPECT(rig, "+", answer_from(0));

    wait_ms(rig, 100 * SECOND_MS);
    for (uint32_t i = 1; i < SOURCES; i++)
        EXPECT(rig, "l", answer_from(i));
    ASSERT_COUNT(hints_in(rig, MAP_FLOW_HINTS), 1);
    EXPECT(rig, "+", answer_from(0));

    /* This side takes a lapsed flow up again. */
    send_out(rig, reversed(answer_from(1)));
    EXPECT(rig, "+", answer_from(1));
}

static void regulars_are_hinted_while_they_last(struct rig *rig)
{
    BEGIN(rig, "limit all 10k/s udp per total bucket");
    for (unsigned second = 0; second < 12; second++, wait_ms(rig, SECOND_MS)) {
        if (second == 5)
            ASSERT_COUNT(hints_in(rig, MAP_REGULAR_HINTS), 0);
        for (uint32_t i = 0; i < SOURCES; i++)
            EXPECT(rig, "+", UDP(nth_source(XL_IPV4, i), 53));
    }
    cr_assert_gt(hints_in(rig, MAP_REGULAR_HINTS), SOURCES * 9 / 10);
    wait_ms(rig, 6 * MINUTE_MS);
    EXPECT(rig, "+", UDP(nth_source(XL_IPV4, 0), 53));
    wait_ms(rig, 6 * MINUTE_MS);
    for (uint32_t i = 0; i < SOURCES; i++)
        EXPECT(rig, "+", UDP(nth_source(XL_IPV4, i), 53));
    ASSERT_COUNT(hints_in(rig, MAP_REGULAR_HINTS), 1);
}

ON_BOTH_HOOKS(hints, follow_their_entries)
{
    flows_are_hinted_while_they_live(rig);
    regulars_are_hinted_while_they_last(rig);
}

/* The rates of the live `top`, from samples that are made up. */
#include "e2e/harness/assertions.h"
#include "report/top.h"

static uint64_t fresh_drops(uint64_t then, uint64_t now)
{
    static struct xl_policy policy = {
        .rules[XL_RULE_DENY] = {.id = XL_ID_DENY, .name = "deny list"}};
    struct source_count earlier = {.rule_id = XL_ID_DENY, .counters.dropped = then};
    struct source_count later = {.rule_id = XL_ID_DENY, .counters.dropped = now};
    struct top top = {.names.compiled = &policy,
                      .counts = {&later, 1},
                      .earlier = {&earlier, 1},
                      .elapsed_ms = 1000};

    top_rank(&top, NO_GROUPING);
    ASSERT_COUNT(top.row_count, 1);

    const uint64_t drops = top.rows[0].fresh.dropped;

    free(top.rows);
    return drops;
}

Test(rates, a_counter_that_dips_makes_no_spike)
{
    ASSERT_COUNT(fresh_drops(5000000, 5000700), 700);
    ASSERT_COUNT(fresh_drops(5000000, 4999300), 0);
}

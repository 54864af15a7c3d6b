/* Exactness while two CPUs flood, and while the policy and the programs change under them. */
#include "foreign.h"
#include "harness.h"

LAB_SUITE(races);

/* So long that no window ends, and no token returns, during a test. */
#define PERIOD "/31days"

static void assert_flood_held_to(uint64_t limit)
{
    const struct flood_totals totals = flood_stop();

    cr_assert(totals.flooder_sent > limit);
    ASSERT_COUNT(totals.flooder_delivered, limit);
    ASSERT_COUNT(totals.bystander_delivered, totals.bystander_sent);
}

TEST_ON_BOTH_HOOKS(races, two_cpus_admit_exactly_the_limit)
{
    static const char *const algorithms[] = {"sliding", "fixed", "anchored", "bucket"};

    lab_add_second_link();
    run("xdplimit attach wan wan2 --mode %s", mode);
    for (size_t i = 0; i < ARRAY_SIZE(algorithms); i++) {
        for (unsigned round = 0; round < scaled(5, 1); round++) {
            apply(text("limit %1$s%2$u 1000" PERIOD " %1$s from " FLOODER "\n", algorithms[i],
                       round));
            flood_start();
            flood_await(1000);
            assert_flood_held_to(1000);
        }
    }
}

/* The rules move and their neighbours change; half of either policy would drop the bystander. */
static void write_two_policies(void)
{
    write_file("/run/0.conf", "tier red " FLOODER "\n"
                              "tier blue " BYSTANDER "\n"
                              "limit flood 1000" PERIOD " from @red\n"
                              "limit others 0/s not from @blue not port 9000\n"
                              "limit polite 100M" PERIOD " from @blue\n");
    write_file("/run/1.conf", "tier red " BYSTANDER "\n"
                              "tier blue " FLOODER "\n"
                              "deny 203.0.113.64/26\n"
                              "limit closed 0/s tcp\n"
                              "limit polite 100M" PERIOD " from @red\n"
                              "limit flood 1000" PERIOD " from @blue\n");
}

/* Each packet is counted once, whichever program saw it. */
static void assert_exact_through_changes(void)
{
    const struct flood_totals totals = flood_stop();

    ASSERT_COUNT(totals.flooder_delivered, 1000);
    ASSERT_COUNT(totals.bystander_delivered, totals.bystander_sent);
    ASSERT_COUNT(counter("rules.polite.passed.packets"), totals.bystander_sent);
    ASSERT_COUNT(counter("rules.flood.dropped.packets"), totals.flooder_sent - 1000);
}

Test(races, a_hundred_applies_with_upgrades_between)
{
    lab_add_second_link();
    write_two_policies();
    run("xdplimit attach wan --mode native --policy /run/0.conf; xdplimit attach wan2 --mode tc");
    flood_start();
    for (unsigned i = 1; i <= scaled(100, 4); i++) {
        ASSERT_LACKS(run("xdplimit apply /run/%u.conf", i % 2), "unchanged");
        if (i % 5 == 1)
            ASSERT_CONTAINS(run("xdplimit upgrade"), "reloaded on wan2");
        flood_await(100);
    }
    flood_await(1000);
    assert_exact_through_changes();
}

Test(races, upgrading_a_filter_leaves_no_gap)
{
    lab_add_second_link();
    write_two_policies();
    attempt_without_tcx("xdplimit attach wan wan2 --mode tc --policy /run/0.conf");
    ASSERT_CONTAINS(run("tc filter show dev wan ingress"), "xdplimit_tc");
    flood_start();
    for (unsigned i = 0; i < scaled(10, 2); i++) {
        run("xdplimit upgrade");
        flood_await(500);
    }
    assert_exact_through_changes();
}

/* A veth loses frames while native XDP comes or goes, so that mode is left out. */
Test(races, switching_hooks_leaves_no_gap)
{
    lab_add_second_link();
    write_two_policies();
    run("xdplimit attach wan wan2 --mode tc --policy /run/0.conf");
    flood_start();
    for (unsigned i = 0; i < scaled(10, 2); i++) {
        run("xdplimit attach wan wan2 --mode %s", i % 2 ? "tc" : "generic");
        flood_await(500);
    }
    assert_exact_through_changes();
}

static const char *programs_on_wan(void)
{
    return text("%s%u", run("ip link show wan; tc filter show dev wan ingress"),
                first_tcx_program("wan"));
}

TEST_ON_BOTH_HOOKS(races, upgrade_swaps_the_program_and_keeps_state)
{
    attach_with(mode, "limit all 10/h\n");
    run("xdplimit ban " OTHER4 " 1h");
    ASSERT_COUNT(DATAGRAMS(6), 6);

    const char *before = programs_on_wan();

    run("xdplimit upgrade");
    cr_assert_str_neq(programs_on_wan(), before);
    ASSERT_TEXT(hooks_on("wan"), mode);
    ASSERT_COUNT(DATAGRAMS(6), 4);
    ASSERT_COUNT(DATAGRAMS(6, .from = OTHER4), 0);
    ASSERT_COUNT(counter("rules.all.passed.packets"), 10);
}

static void run_together(const char *first, const char *second)
{
    const struct process processes[] = {process_start(first, false), process_start(second, false)};

    for (size_t i = 0; i < ARRAY_SIZE(processes); i++) {
        const struct outcome outcome = process_finish(processes[i]);

        cr_assert(outcome.status == 0, "`%s`:\n%s", outcome.command, outcome.err);
    }
}

Test(races, commands_at_once_lose_nothing)
{
    const unsigned rounds = scaled(10, 2);

    lab_add_second_link();
    run_together("xdplimit attach wan --limit 10/h", "xdplimit attach wan2");
    ASSERT_COUNT(DATAGRAMS(8, .link = LINK_FIRST) + DATAGRAMS(8, .link = LINK_SECOND), 10);

    for (unsigned i = 1; i <= rounds; i++)
        run_together(text("xdplimit limit a%1$u 1/h udp port %1$u", 2 * i - 1),
                     text("xdplimit limit b%1$u 1/h udp port %1$u", 2 * i));
    for (unsigned port = 1; port <= 2 * rounds; port++)
        ASSERT_COUNT(DATAGRAMS(3, .from = OTHER4, .port = (uint16_t)port), 1);
}

Test(races, applies_at_once_leave_one_policy)
{
    write_two_policies();

    const char *first = run("xdplimit apply /run/0.conf >/dev/null; xdplimit show");
    const char *second = run("xdplimit apply /run/1.conf >/dev/null; xdplimit show");

    for (unsigned i = 0; i < scaled(10, 2); i++) {
        run_together("xdplimit apply /run/0.conf", "xdplimit apply /run/1.conf");

        const char *shown = run("xdplimit show");

        cr_assert(strcmp(shown, first) == 0 || strcmp(shown, second) == 0, "%s", shown);
    }
}

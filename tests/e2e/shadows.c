/* In TC mode the limiter runs before whatever could keep packets from it, or says that it does not.
 */
#include "foreign.h"
#include "harness.h"
#include "support/skip.h"

#define ATTACH "xdplimit attach wan --mode tc --limit 10/h"

/* Takes the priority for a kind of filter that BPF filters cannot join, and accepts all. */
#define U32_FILTER(place)                                                                          \
    "tc qdisc replace dev wan clsact; tc filter add dev wan ingress " place                        \
    " u32 match u32 0 0 classid 1:1"

LAB_SUITE(shadows);

static const char *state(void)
{
    return json_string_at(run("xdplimit status --json"), "interfaces.wan.state");
}

static const char *run_without_tcx(const char *command)
{
    const struct outcome outcome = attempt_without_tcx(command);

    cr_assert(outcome.status == 0, "`%s`:\n%s", command, outcome.err);
    return outcome.out;
}

Test(shadows, a_program_that_came_first_runs_second)
{
    shadow_wan();

    const uint32_t foreign = first_tcx_program("wan");
    const char *filters = run("tc filter show dev wan ingress");

    run(ATTACH);
    ASSERT_COUNT(DATAGRAMS(200), 10);
    ASSERT_TEXT(state(), "attached");
    run("xdplimit unload");
    ASSERT_COUNT(first_tcx_program("wan"), foreign);
    ASSERT_TEXT(run("tc filter show dev wan ingress"), filters);
}

Test(shadows, a_program_that_gets_ahead_is_reported_until_attach)
{
    run(ATTACH);
    ASSERT_COUNT(DATAGRAMS(4), 4);
    shadow_wan();
    ASSERT_COUNT(DATAGRAMS(20), 20);
    ASSERT_TEXT(state(), "shadowed");
    ASSERT_CONTAINS(run("xdplimit status"),
                    text("wan is shadowed: %s runs first",
                         json_string_at(run("xdplimit status --json"), "interfaces.wan.behind")));
    ASSERT_TEXT(run("xdplimit detach --vanished"), "unchanged\n");

    ASSERT_TEXT(run("xdplimit attach wan"), "attached to wan in tc mode\n");
    ASSERT_TEXT(state(), "attached");
    ASSERT_COUNT(DATAGRAMS(20), 6);
    ASSERT_TEXT(run("xdplimit attach wan"), "unchanged\n");
}

Test(shadows, two_limiters_do_not_shadow_each_other)
{
    run(ATTACH "; xdplimit --pin-dir /sys/fs/bpf/second attach wan --mode tc --limit 15/h");
    ASSERT_TEXT(state(), "attached");
    ASSERT_COUNT(DATAGRAMS(20), 10);
}

Test(shadows, tcx_runs_before_any_filter)
{
    run(ATTACH);
    if (!first_tcx_program("wan"))
        SKIP("this kernel has no tcx");
    run("xdplimit unload;" U32_FILTER("pref 1 protocol ip") ";" ATTACH);
    ASSERT_COUNT(DATAGRAMS(200), 10);
    ASSERT_TEXT(state(), "attached");
}

Test(shadows, without_tcx_a_filter_that_cannot_be_passed_is_an_error)
{
    run(U32_FILTER("pref 1 protocol ip"));

    const char *filters = run("tc filter show dev wan ingress");
    const struct outcome outcome = attempt_without_tcx(ATTACH);

    ASSERT_COUNT(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, "the u32 filter at priority 1 would take packets first");
    ASSERT_TEXT(run("tc filter show dev wan ingress"), filters);
    assert_no_trace();
}

Test(shadows, without_tcx_filters_that_see_no_ip_may_come_first)
{
    run(U32_FILTER("pref 1 protocol arp") ";" U32_FILTER("pref 1 protocol ip chain 5"));
    run_without_tcx(ATTACH);
    ASSERT_COUNT(DATAGRAMS(200), 10);
    ASSERT_TEXT(state(), "attached");

    run("tc filter delete dev wan ingress pref 1 chain 0;" U32_FILTER("pref 1 protocol ip"));
    ASSERT_TEXT(state(), "shadowed");
    ASSERT_CONTAINS(attempt_without_tcx(ATTACH).err, "the u32 filter at priority 1");
    ASSERT_CONTAINS(run_without_tcx("xdplimit upgrade 2>&1"), "may not see the packets of wan");
    ASSERT_COUNT(DATAGRAMS(5, .from = CLIENT6) + DATAGRAMS(10, .from = CLIENT6), 10);
}

Test(shadows, without_tcx_the_newest_bpf_filter_runs_first)
{
    pin_foreign_program(BPF_PROG_TYPE_SCHED_CLS, TC_ACT_OK);
    add_foreign_filter("pref 1");
    run_without_tcx(ATTACH);
    ASSERT_COUNT(DATAGRAMS(200), 10);
    ASSERT_TEXT(state(), "attached");

    add_foreign_filter("pref 1");
    ASSERT_COUNT(DATAGRAMS(20), 20);
    ASSERT_CONTAINS(run("xdplimit status"), "the bpf filter at priority 1 runs first");
    run_without_tcx(ATTACH);
    ASSERT_COUNT(DATAGRAMS(20), 0);
    ASSERT_TEXT(run("tc filter show dev wan ingress | grep -c xdplimit_tc"), "1\n");
    run("xdplimit unload");
    ASSERT_LACKS(run("tc filter show dev wan ingress"), "xdplimit");
}

/* Release 0.1 attached a filter on every kernel. */
Test(shadows, upgrade_moves_a_shadowed_filter_to_the_front)
{
    run_without_tcx(ATTACH);
    ASSERT_COUNT(DATAGRAMS(4), 4);
    shadow_wan();
    ASSERT_TEXT(state(), "shadowed");
    run("xdplimit upgrade");
    ASSERT_TEXT(state(), "attached");
    ASSERT_COUNT(DATAGRAMS(20), 6);
    run("xdplimit unload");
    ASSERT_LACKS(run("tc filter show dev wan ingress"), "xdplimit");
}

/* Attaching, leaving, and living beside other programs. */
#include <linux/pkt_cls.h>

#include "foreign.h"
#include "harness.h"

LAB_SUITE(attach);

static void assert_mode(const char *mode)
{
    const char *status = run("xdplimit status --json");

    ASSERT_TEXT(hooks_on("wan"), mode);
    ASSERT_TEXT(json_string_at(status, "interfaces.wan.mode"), mode);
}

static void limits_both_families(const char *asked, const char *taken)
{
    ASSERT_CONTAINS(run("xdplimit attach wan --limit 10/h --mode %s", asked), taken);
    assert_mode(taken);
    ASSERT_COUNT(DATAGRAMS(25, .from = CLIENT4), 10);
    ASSERT_COUNT(DATAGRAMS(25, .from = CLIENT6), 10);
    ASSERT_COUNT(DATAGRAMS(25, .from = "2001:db8:c000:7::8"), 0);
    ASSERT_COUNT(DATAGRAMS(7, .from = OTHER4), 7);
    ASSERT_COUNT(DATAGRAMS(7, .from = OTHER6), 7);
    ASSERT_COUNT(counter("rules.default.passed.packets"), 34);
    ASSERT_COUNT(counter("reasons.limit.packets"), 55);

    run("xdplimit unload");
    assert_no_trace();
    ASSERT_COUNT(DATAGRAMS(25, .from = CLIENT4), 25);
}

Test(attach, auto_takes_tc_on_a_veth)
{
    limits_both_families("auto", "tc");
}

Test(attach, auto_leaves_native_on_a_veth_only_when_asked)
{
    run("xdplimit attach wan --mode native");
    ASSERT_CONTAINS(run("xdplimit attach wan"), "unchanged");
    ASSERT_CONTAINS(run("xdplimit attach wan --mode auto"), "tc mode: on a veth");
    assert_mode("tc");
}

Test(attach, native)
{
    limits_both_families("native", "native");
}

Test(attach, generic)
{
    limits_both_families("generic", "generic");
}

Test(attach, tc)
{
    limits_both_families("tc", "tc");
}

Test(attach, auto_falls_back_to_tc)
{
    ASSERT_CONTAINS(run("xdplimit attach lo --limit 10/h"), "tc");
    ASSERT_TEXT(hooks_on("lo"), "tc");
    run("xdplimit attach lo --mode tc");
    ASSERT_CONTAINS(run("xdplimit attach lo --mode auto"), "tc mode: its driver");
    ASSERT_TEXT(hooks_on("lo"), "tc");
    ASSERT_CONTAINS(run("xdplimit attach lo --mode auto"), "unchanged");
}

Test(attach, switching_mode_keeps_budgets)
{
    static const char *const modes[] = {"native", "tc", "generic", "native", "generic", "tc"};

    run("xdplimit attach wan --limit 32/h --mode tc");
    for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
        run("xdplimit attach wan --mode %s", modes[i]);
        assert_mode(modes[i]);
        ASSERT_COUNT(DATAGRAMS(5), 5);
    }
    ASSERT_CONTAINS(run("xdplimit attach wan"), "unchanged");
    run("xdplimit attach wan --mode auto");
    assert_mode("tc");
    ASSERT_CONTAINS(run("xdplimit show"), "interface wan\n");
    ASSERT_COUNT(DATAGRAMS(5), 2);
}

Test(attach, interfaces_share_one_budget)
{
    lab_add_second_link();
    run("xdplimit attach wan wan2 --limit 10/h");
    ASSERT_COUNT(DATAGRAMS(6, .link = LINK_FIRST), 6);
    ASSERT_COUNT(DATAGRAMS(6, .link = LINK_SECOND), 4);
    run("xdplimit attach wan2 --mode tc");
    ASSERT_COUNT(DATAGRAMS(6, .from = CLIENT6, .link = LINK_SECOND), 6);
    ASSERT_COUNT(DATAGRAMS(6, .from = CLIENT6, .link = LINK_FIRST), 4);
}

Test(attach, detach_keeps_policy_and_counters)
{
    lab_add_second_link();
    run("xdplimit attach wan wan2 --limit 10/h");
    ASSERT_COUNT(DATAGRAMS(15), 10);

    run("xdplimit detach wan");
    ASSERT_TEXT(hooks_on("wan"), "");
    ASSERT_COUNT(DATAGRAMS(15), 15);
    ASSERT_COUNT(DATAGRAMS(1, .link = LINK_SECOND), 0);

    assert_refused(2, "--all", "xdplimit detach");
    assert_refused(2, "--all", "xdplimit detach wan2 --all");
    ASSERT_TEXT(run("xdplimit detach --all"), "detached from wan2\n");
    ASSERT_TEXT(hooks_on("wan2"), "");
    run("xdplimit attach wan");
    ASSERT_COUNT(counter("dropped.packets"), 6);
    ASSERT_COUNT(DATAGRAMS(15), 0);
}

Test(attach, repeating_is_unchanged)
{
    static const char *const commands[] = {
        "attach wan --limit 10/h",
        "limit web 5/s tcp port 80",
        "allow " CLIENT4,
        "deny " OTHER4,
        "tier paid " CLIENT6,
        "guard control 50/s",
        "remove limit web",
        "apply " POLICY_FILE,
        "detach wan",
        "unload",
    };

    write_file(POLICY_FILE, "limit dns 5/s udp port 53\n");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        ASSERT_LACKS(run("xdplimit %s", commands[i]), "unchanged");
        ASSERT_CONTAINS(run("xdplimit %s", commands[i]), "unchanged");
    }
}

Test(attach, sources_sets_the_capacity)
{
    run("xdplimit attach wan --limit 10/h --sources 4096");
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT4) + DATAGRAMS(1, .from = CLIENT6), 2);

    const char *status = run("xdplimit status --json");

    ASSERT_COUNT(json_integer_at(status, "sources.capacity"), 4096);
    ASSERT_COUNT(json_integer_at(status, "sources.tracked"), 2);
    ASSERT_CONTAINS(run("xdplimit"), "wan");
}

Test(attach, another_xdp_program_stays)
{
    pin_foreign_program(BPF_PROG_TYPE_XDP, XDP_PASS);
    run("ip link set wan xdpdrv pinned /sys/fs/bpf/foreign");

    assert_refused(1, "wan", "xdplimit attach wan --mode native");
    run("xdplimit attach wan --limit 10/h");
    ASSERT_TEXT(hooks_on("wan"), "native tc");
    ASSERT_COUNT(DATAGRAMS(15), 10);

    run("xdplimit unload");
    ASSERT_TEXT(hooks_on("wan"), "native");
    ASSERT_CONTAINS(run("ip link show wan"), "foreign");
}

Test(attach, other_tc_filters_stay_and_run)
{
    pin_foreign_program(BPF_PROG_TYPE_SCHED_CLS, TC_ACT_SHOT);
    run("tc qdisc add dev wan clsact;"
        "tc filter add dev wan ingress pref 60000 protocol ipv6 bpf da pinned /sys/fs/bpf/foreign");

    const char *filters = run("tc filter show dev wan ingress");

    run("xdplimit attach wan --mode tc --limit 10/h; xdplimit upgrade");
    ASSERT_COUNT(DATAGRAMS(15, .from = CLIENT4), 10);
    ASSERT_COUNT(DATAGRAMS(5, .from = CLIENT6), 0);
    run("xdplimit unload");
    ASSERT_TEXT(run("tc filter show dev wan ingress"), filters);
}

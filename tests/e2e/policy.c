/* Policy files. */
#include "harness.h"

#define SAVED_POLICY "/etc/xdplimit/policy.conf"

LAB_SUITE(policy);

Test(policy, interface_lines_attach)
{
    lab_add_second_link();
    apply("interface wan\ninterface wan2 native\nlimit all 10/h\n");
    ASSERT_TEXT(hooks_on("wan"), "tc");
    ASSERT_TEXT(hooks_on("wan2"), "native");
    ASSERT_COUNT(DATAGRAMS(8, .link = LINK_FIRST) + DATAGRAMS(8, .link = LINK_SECOND), 10);
}

Test(policy, apply_replaces_all_but_bans_budgets_and_counters)
{
    attach_with("auto", "deny 203.0.113.1\n"
                        "limit gone 0/s udp port 1\n"
                        "limit kept 10/h udp port 9000\n");
    run("xdplimit ban " OTHER4 " 1h");
    ASSERT_COUNT(DATAGRAMS(6), 6);

    apply("limit kept 10/h udp port 9000\nlimit fresh 2/h udp port 2\n");
    ASSERT_COUNT(DATAGRAMS(6), 4);
    ASSERT_COUNT(DATAGRAMS(6, .port = 1, .from = "203.0.113.1"), 6);
    ASSERT_COUNT(DATAGRAMS(6, .port = 2), 2);
    ASSERT_COUNT(DATAGRAMS(6, .from = OTHER4), 0);
    ASSERT_COUNT(counter("rules.kept.passed.packets"), 10);
    ASSERT_COUNT(counter("rules.fresh.passed.packets"), 2);
}

Test(policy, an_empty_file_removes_nothing_unless_forced)
{
    write_file("/run/empty.conf", "# nothing\n");
    ASSERT_CONTAINS(run("xdplimit check /run/empty.conf 2>&1"), "has no statement");
    ASSERT_CONTAINS(run("xdplimit apply /run/empty.conf 2>&1"), "has no statement");
    attach_with("auto", "limit all 3/h\n");
    assert_refused(2, "no statement", "xdplimit apply /run/empty.conf");
    assert_refused(2, "no statement", "true | xdplimit attach wan --policy /dev/stdin");
    ASSERT_COUNT(DATAGRAMS(5), 3);
    run("xdplimit apply /run/empty.conf --force");
    ASSERT_COUNT(DATAGRAMS(5), 5);
}

Test(policy, taking_traffic_from_otherwise_is_told)
{
    static const char note[] = "'dns' takes what it matches from the 'otherwise' rule 'rest'";

    attach_with("auto", "limit rest 3/h otherwise\n");
    write_file("/run/next.conf", "limit rest 3/h otherwise\nlimit dns 9/s port 53\n");
    ASSERT_CONTAINS(run("xdplimit apply /run/next.conf --dry-run"), note);
    ASSERT_LACKS(run("xdplimit limit dns 9/s port 53 also"), "note");
    ASSERT_CONTAINS(run("xdplimit apply /run/next.conf"), note);
    ASSERT_LACKS(run("xdplimit limit dns 5/s"), "note");
    ASSERT_CONTAINS(run("xdplimit limit dns 5/s udp"), note);
}

Test(policy, nat64_is_a_command)
{
    run("xdplimit attach wan");
    ASSERT_TEXT(run("xdplimit nat64 2001:db8:64::/96"), "+ nat64 2001:db8:64::/96\n");
    ASSERT_CONTAINS(run("xdplimit show"), "\nnat64 2001:db8:64::/96\n");
    ASSERT_TEXT(run("xdplimit remove nat64 2001:db8:64::/96"), "- nat64 2001:db8:64::/96\n");
}

Test(policy, dry_run_prints_the_difference_only)
{
    write_file("/run/next.conf", "interface wan\nlimit same 7/h tcp\nlimit added 0/s udp\n");
    ASSERT_CONTAINS(run("xdplimit apply /run/next.conf --dry-run"), "added");
    assert_no_trace();

    attach_with("auto", "limit same 7/h tcp\nlimit removed 10/h udp\n");

    const char *difference = run("xdplimit apply /run/next.conf --dry-run");

    ASSERT_CONTAINS(difference, "added");
    ASSERT_CONTAINS(difference, "removed");
    ASSERT_LACKS(difference, "same");
    ASSERT_COUNT(DATAGRAMS(15), 10);
}

Test(policy, observe_drops_nothing_at_all)
{
    write_file(POLICY_FILE, "interface wan\ndeny 203.0.113.1\nguard control 1/h\n"
                            "limit all 10/h ban 1h all\n");
    run("xdplimit apply " POLICY_FILE " --observe");
    ASSERT_CONTAINS(run("xdplimit ban " OTHER4 " 1h 2>&1"), "only observes");
    ASSERT_COUNT(DATAGRAMS(25), 25);
    ASSERT_COUNT(counter("rules.all.observed.packets"), 15);
    ASSERT_COUNT(DATAGRAMS(5, .from = "203.0.113.1"), 5);
    ASSERT_COUNT(DATAGRAMS(5, .from = OTHER4), 5);
    ASSERT_COUNT(DATAGRAMS(5, .sport = 67, .port = 68), 5);
    ASSERT_COUNT(counter("dropped.packets"), 0);

    run("xdplimit apply " POLICY_FILE);
    ASSERT_COUNT(DATAGRAMS(5, .from = "203.0.113.1"), 0);
    ASSERT_COUNT(DATAGRAMS(25, .from = CLIENT6), 10);
}

Test(policy, save_restores_what_was_typed)
{
    write_file("/run/list.txt", "203.0.113.1\n");
    run("cd /run; xdplimit attach wan --mode tc --sources 5k; xdplimit deny file list.txt;"
        "xdplimit tier paid " OTHER4 "; xdplimit guard control 50/s;"
        "xdplimit limit free 3/h udp not from @paid; xdplimit save");

    const char *shown = run("xdplimit show");

    ASSERT_TEXT(run("cat " SAVED_POLICY), shown);
    ASSERT_CONTAINS(run("xdplimit apply " SAVED_POLICY), "unchanged");

    run("xdplimit unload; xdplimit apply " SAVED_POLICY);
    ASSERT_TEXT(run("xdplimit show"), shown);
    ASSERT_TEXT(hooks_on("wan"), "tc");
    ASSERT_COUNT(json_integer_at(run("xdplimit status --json"), "sources.capacity"), 5000);
    ASSERT_LACKS(run("xdplimit status"), "unsaved");
    ASSERT_COUNT(DATAGRAMS(5, .from = "203.0.113.1"), 0);
    ASSERT_COUNT(DATAGRAMS(5, .from = OTHER4), 5);
    ASSERT_COUNT(DATAGRAMS(5, .from = CLIENT4), 3);

    run("sed -i s/5000/6000/ " SAVED_POLICY);
    ASSERT_CONTAINS(run("xdplimit apply " SAVED_POLICY), "resized from 5000 to 6000");
    ASSERT_LACKS(run("xdplimit status"), "unsaved");
}

Test(policy, save_spares_the_next_boot)
{
    run("xdplimit apply /dev/null; xdplimit save");

    run("echo 203.0.113.1 | xdplimit deny file /dev/stdin");
    assert_refused(1, "/dev/stdin", "echo 203.0.113.1 | xdplimit save");
    write_file("/run/list.txt", "203.0.113.1\n");
    run("xdplimit remove deny file /dev/stdin; xdplimit deny file /run/list.txt; rm /run/list.txt");
    assert_refused(1, "/run/list.txt", "xdplimit save");

    run("xdplimit --pin-dir /sys/fs/bpf/second limit api 1/s requests");
    assert_refused(1, "show", "xdplimit --pin-dir /sys/fs/bpf/second save");
    ASSERT_LACKS(run("xdplimit --pin-dir /sys/fs/bpf/second status"), "unsaved");
    ASSERT_TEXT(run("cat " SAVED_POLICY), "");

    write_file("/run/list.txt", "203.0.113.1\n");
    ASSERT_CONTAINS(run("xdplimit save 2>&1"), "a reboot removes /run/list.txt");
}

Test(policy, sixty_four_rules_and_no_more)
{
    const char *rules = "";

    for (unsigned port = 1; port <= 64; port++)
        rules = text("%1$slimit r%2$u %2$u/h udp port %2$u\n", rules, port);
    attach_with("auto", rules);
    assert_refused(2, "64", "xdplimit limit extra 1/h");
    ASSERT_COUNT(DATAGRAMS(70, .port = 1), 1);
    ASSERT_COUNT(DATAGRAMS(70, .port = 33), 33);
    ASSERT_COUNT(DATAGRAMS(70, .port = 64), 64);
}

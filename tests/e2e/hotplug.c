/* Interfaces that come and go: patterns, absent names and `watch`. */
#include <signal.h>

#include "harness.h"
#include "harness/await.h"

LAB_SUITE(hotplug);

#define LIMIT "limit svc 5/day udp port 9000\n"

static struct process watch(void)
{
    const struct process watcher = process_start("exec xdplimit watch > /run/watch.log", false);

    await_success("grep -q watching /run/watch.log");
    return watcher;
}

/* Returns its warnings. */
static const char *stop(struct process watcher)
{
    MUST(kill(watcher.pid, SIGTERM) == 0);

    const struct outcome outcome = process_finish(watcher);

    ASSERT_COUNT(outcome.status, 0);
    return outcome.err;
}

static void add(const char *name)
{
    run("ip link add %s type veth", name);
}

static void await_attached(const char *name)
{
    await_success(text("xdplimit status | grep -E '^interface +%s, [a-z]+ mode$'", name));
}

/* Once this one is attached, the watcher has seen all that came before. It needs `mark*`. */
static void catch_up(void)
{
    static unsigned marks;
    const char *name = text("mark%u", marks++);

    add(name);
    await_attached(name);
}

Test(hotplug, an_absent_interface_holds_nothing_up_and_is_limited_when_it_appears)
{
    write_file(POLICY_FILE, "interface wan\ninterface wan2 generic\n" LIMIT
                            "limit second 2/day udp port 9001 on wan2\n");
    ASSERT_CONTAINS(run("xdplimit apply --dry-run " POLICY_FILE), "+ interface wan2 generic\n");
    ASSERT_TEXT(run("xdplimit apply " POLICY_FILE " 2>&1 >/dev/null"),
                "warning: there is no interface 'wan2' yet; 'xdplimit watch' attaches it when it "
                "appears\n");
    ASSERT_COUNT(DATAGRAMS(20), 5);
    ASSERT_CONTAINS(run("xdplimit status"), "wan2 is absent");
    ASSERT_TEXT(json_string_at(run("xdplimit status --json"), "interfaces.wan2.state"), "vanished");
    ASSERT_TEXT(run("xdplimit apply " POLICY_FILE), "unchanged\n");
    assert_refused(1, "there is no interface 'wan2'", "xdplimit attach wan2");

    const struct process watcher = watch();

    lab_add_second_link();
    await_attached("wan2");
    ASSERT_TEXT(hooks_on("wan2"), "generic");
    ASSERT_COUNT(DATAGRAMS(20, .link = LINK_SECOND, .from = OTHER4), 5);
    ASSERT_COUNT(DATAGRAMS(20, .link = LINK_SECOND, .port = 9001), 2);
    ASSERT_TEXT(stop(watcher), "");
}

Test(hotplug, a_typed_interface_comes_back_in_its_mode_through_a_resize_and_an_upgrade)
{
    const struct process watcher = watch();

    lab_add_second_link();
    run("xdplimit attach wan2 --mode generic --limit 5/day; ip link delete wan2");
    await_success("xdplimit status | grep 'wan2 is absent'");
    ASSERT_CONTAINS(run("xdplimit events"), "wan2 has vanished");
    run("xdplimit resize 5000; xdplimit upgrade");
    ASSERT_CONTAINS(run("xdplimit show"), "interface wan2 generic\n");
    lab_add_second_link();
    await_attached("wan2");
    ASSERT_TEXT(hooks_on("wan2"), "generic");
    ASSERT_COUNT(DATAGRAMS(20, .link = LINK_SECOND), 5);
    run("xdplimit unload");
    assert_no_trace();
    ASSERT_TEXT(stop(watcher), "");
}

Test(hotplug, patterns_go_round_through_show_and_save)
{
    static const char shown[] = "interface tap* tc\ninterface wan\ninterface tap1 generic\n";

    add("tap0");
    add("tap1");
    ASSERT_CONTAINS(run("xdplimit attach 'tap*' --mode tc"), "+ interface tap* tc\n");
    ASSERT_TEXT(run("xdplimit attach 'tap*'"), "unchanged\n");
    run("xdplimit detach tap1; xdplimit attach wan; xdplimit attach tap1 --mode generic");
    ASSERT_TEXT(run("xdplimit show | sort -r"), run("printf '%s' | sort -r", shown));
    ASSERT_LACKS(run("xdplimit save; xdplimit status"), "unsaved");
    run("xdplimit unload; xdplimit apply /etc/xdplimit/policy.conf");
    ASSERT_TEXT(text("%s %s", hooks_on("tap0"), hooks_on("tap1")), "tc generic");
    ASSERT_TEXT(run("xdplimit save"), "unchanged\n");

    /* A file detaches nothing, and one with no interface has no say in them. */
    apply(LIMIT);
    ASSERT_CONTAINS(run("xdplimit show"), "interface tap* tc\n");
    write_file(POLICY_FILE, "interface wan\n");
    ASSERT_CONTAINS(run("xdplimit apply " POLICY_FILE), "- interface tap* tc\n");
    ASSERT_CONTAINS(run("xdplimit show"), "interface tap0 tc\n");
    assert_refused(2, "cannot name an interface", "xdplimit attach 'far-too-long-for-a-name*'");
}

Test(hotplug, a_pattern_spares_loopback_and_status_tells_of_a_match_that_is_open)
{
    run("xdplimit attach '*'");
    ASSERT_TEXT(text("%s,%s", hooks_on("wan"), hooks_on("lo")), "tc,");
    add("tap0");
    ASSERT_CONTAINS(run("xdplimit status"), "tap0 is not limited");
}

Test(hotplug, detach_is_not_undone)
{
    add("tap0");
    add("tap1");
    apply("interface wan\ninterface tap*\ninterface mark*\ninterface later\n");

    const struct process watcher = watch();

    ASSERT_CONTAINS(run("xdplimit detach wan tap0 later 2>&1"), "tap0 matches 'tap*'");
    add("later");
    catch_up();
    ASSERT_TEXT(
        text("%s,%s,%s,%s", hooks_on("wan"), hooks_on("tap0"), hooks_on("later"), hooks_on("tap1")),
        ",,,tc");
    run("xdplimit attach tap0; ip link delete tap0");
    add("tap0");
    await_attached("tap0");

    run("xdplimit detach 'tap*'");
    add("tap2");
    catch_up();
    ASSERT_TEXT(text("%s%s%s", hooks_on("tap0"), hooks_on("tap1"), hooks_on("tap2")), "");
    ASSERT_TEXT(run("xdplimit detach --all >/dev/null; xdplimit show"), "");
    ASSERT_TEXT(stop(watcher), "");
}

Test(hotplug, renames_and_lost_events_are_followed)
{
    apply("interface tap*\n");

    const struct process watcher = watch();

    add("early");
    run("ip link set early name tap0");
    await_attached("tap0");

    /* More events than its socket holds, and the one that counts comes last. */
    MUST(kill(watcher.pid, SIGSTOP) == 0);
    run("seq -f 'link set tap0 mtu %%g' 1300 3300 | ip -batch -");
    add("tap1");
    ASSERT_TEXT(run("grep -cE '^[0-9a-f]+ +0 +[0-9]+ +00000001 .* [1-9][0-9]* +[0-9]+ *$' "
                    "/proc/net/netlink"),
                "1\n");
    MUST(kill(watcher.pid, SIGCONT) == 0);
    await_attached("tap1");
    ASSERT_TEXT(stop(watcher), "");
}

Test(hotplug, a_new_ethernet_address_reaches_the_program)
{
    static const char program[] = "ip -json link show tap0 | jq '.[0].xdp.prog.id'";

    apply("interface tap* generic\n");

    const struct process watcher = watch();

    add("tap0");
    await_attached("tap0");

    const char *before = run(program);

    run("ip link set tap0 address 02:00:00:00:09:09");
    await_success(text("test $(%s) != %s", program, before));
    ASSERT_TEXT(stop(watcher), "");
}

Test(hotplug, one_that_cannot_be_attached_keeps_no_other_open)
{
    run("ip link add tap0 type bridge");
    add("tap1");
    write_file(POLICY_FILE, "interface tap0 native\ninterface tap1 native\n");
    assert_refused(1, "cannot attach to tap0", "xdplimit apply " POLICY_FILE);
    ASSERT_CONTAINS(run("xdplimit apply --boot " POLICY_FILE " 2>&1"), "cannot attach to tap0");
    ASSERT_TEXT(hooks_on("tap1"), "native");
    apply("interface tap* native\n");

    const struct process watcher = watch();

    add("tap2");
    await_attached("tap2");
    await_success("xdplimit status | grep 'tap0 is not limited'");
    ASSERT_CONTAINS(stop(watcher), "cannot attach to tap0");
}

Test(hotplug, vanished_interfaces_give_their_places_back)
{
    add("tap0");
    run("xdplimit attach wan 'tap*'; ip netns add guest; ip -n guest link add eth0 type veth;"
        "ip netns exec guest xdplimit attach eth0; ip netns delete guest");
    ASSERT_CONTAINS(run("ip link delete tap0; xdplimit status"), "tap0 has vanished");

    const struct process watcher = watch();

    await_success("xdplimit status --json | jq -e '[.interfaces[].name] == [\"wan\"]'");
    ASSERT_TEXT(run("xdplimit show"), "interface tap*\ninterface wan\n");
    ASSERT_TEXT(stop(watcher), "");
}

/* From installation to removal, with traffic counted behind the limiter. */
#include <time.h>

#include "container.h"
#include "state/release.h"

TestSuite(lifecycle, .init = container_open);

#define BANNED OTHER6
#define RULES                                                                                      \
    "deny " FLOODER "\nlimit svc 5/day udp port 9001\nlimit trap 0/s udp port 1 ban 1h all\n"
#define POLICY "interface wan\ninterface wan2\n" RULES

#define LIMITED(count) DATAGRAMS(count, .from = OTHER4, .port = 9001)
#define DENIED(...)    DATAGRAMS(100, .from = FLOODER, __VA_ARGS__)

static void install(const char *package, const char *policy)
{
    inside(text("dpkg -i /root/%s.deb", package));
    write_file(DISK SAVED_POLICY, policy);
    inside("systemctl start xdplimit");
}

static void reboot(void)
{
    container_shut_down();
    container_boot();
    ASSERT_TEXT(inside("systemctl is-system-running"), "running\n");
}

static void assert_no_gap(const char *command)
{
    flood_start();
    flood_await(1000);
    inside(command);
    flood_await(1000);

    const struct flood_totals totals = flood_stop();

    ASSERT_COUNT(totals.flooder_delivered, 0);
    ASSERT_COUNT(totals.bystander_delivered, totals.bystander_sent);
}

static void assert_second_link_gets_limited(void)
{
    lab_add_second_link();

    const time_t start = time(NULL);

    while (DENIED(.link = LINK_SECOND))
        cr_assert(time(NULL) - start < 10, "wan2 stays open:\n%s", inside("xdplimit status"));
    ASSERT_COUNT(DATAGRAMS(10, .from = OTHER4, .link = LINK_SECOND), 10);
}

Test(lifecycle, the_quick_start_lasts_through_a_reboot_and_until_removal)
{
    inside("dpkg -i /root/new.deb; cd /root;"
           "sed -n '/^sudo make install/,/^```/s/^sudo //p' /usr/share/doc/xdplimit/README.md |"
           " grep -v ^make | sh -e");

    const char *policy = inside("xdplimit show");

    ASSERT_CONTAINS(policy, "interface wan\n");
    inside("xdplimit ban " BANNED " 1h");
    reboot();
    ASSERT_TEXT(inside("xdplimit show"), policy);
    ASSERT_COUNT(DATAGRAMS(10, .from = BANNED), 0);

    inside("systemctl enable --now xdplimit-serve; dpkg --purge xdplimit");
    ASSERT_COUNT(DATAGRAMS(10, .from = BANNED), 10);
    ASSERT_TEXT(inside("systemctl list-units --no-legend --state active 'xdplimit*';"
                       "find /etc/systemd /sys/fs/bpf -name 'xdplimit*'"),
                "");
    inside("test -s " SAVED_POLICY);
}

Test(lifecycle, interfaces_that_are_absent_or_made_anew_get_limited)
{
    install("new", POLICY);
    reboot();
    ASSERT_COUNT(DENIED(), 0);
    write_file(DISK SAVED_POLICY, POLICY "deny " BANNED "\n");
    inside("systemctl reload xdplimit");
    ASSERT_COUNT(DATAGRAMS(10, .from = BANNED), 0);

    assert_second_link_gets_limited();
    run("ip link delete wan2");
    assert_second_link_gets_limited();
    inside("systemctl kill --signal KILL xdplimit-watch; ip link delete wan2");
    assert_second_link_gets_limited();
    await_inside("journalctl -u xdplimit-watch | grep 'attached to wan2'");
}

Test(lifecycle, only_a_plain_stop_lets_packets_in)
{
    lab_add_second_link();
    install("new", POLICY);
    ASSERT_COUNT(LIMITED(3), 3);
    assert_no_gap("for verb in restart try-restart reload reload-or-restart; do"
                  " systemctl $verb xdplimit; done; systemctl is-active xdplimit-watch");

    inside("systemctl stop xdplimit; ! systemctl is-active xdplimit-watch");
    ASSERT_COUNT(DENIED() + DENIED(.link = LINK_SECOND), 200);
    inside("systemctl start xdplimit");
    ASSERT_COUNT(DENIED() + DENIED(.link = LINK_SECOND), 0);
    container_shut_down();
    ASSERT_COUNT(DENIED(), 0);
    container_boot();
    ASSERT_COUNT(LIMITED(10), 2);

    /* The way to start afresh. */
    inside("xdplimit unload; systemctl restart xdplimit");
    ASSERT_COUNT(LIMITED(10), 5);
}

static void assert_fallback_is_told(void)
{
    ASSERT_CONTAINS(inside("xdplimit status"), "the policy file is bad");
    await_inside("journalctl -u xdplimit --since -20s | grep " SAVED_POLICY ":6:");
    await_inside("curl -s 127.0.0.1:9464/metrics | grep -x 'xdplimit_policy_fallback 1'");
}

Test(lifecycle, a_typo_leaves_the_last_good_policy_through_a_restart_and_a_boot)
{
    lab_add_second_link();
    install("new", POLICY);
    inside("systemctl enable --now xdplimit-serve");
    write_file(DISK SAVED_POLICY, POLICY "limt web 1/s\n");
    cr_assert(attempt_inside("systemctl reload xdplimit").status);
    assert_no_gap("systemctl restart xdplimit");
    assert_fallback_is_told();
    reboot();
    ASSERT_COUNT(DENIED() + LIMITED(10), 5);
    assert_fallback_is_told();

    write_file(DISK SAVED_POLICY, POLICY);
    ASSERT_LACKS(inside("systemctl reload xdplimit; xdplimit status"), "is bad");
    await_inside("curl -s 127.0.0.1:9464/metrics | grep -x 'xdplimit_policy_fallback 0'");
}

Test(lifecycle, bans_and_budgets_outlast_two_power_cuts)
{
    install("new", POLICY);
    sleep(2); /* past the first backup */
    ASSERT_COUNT(LIMITED(3) + DATAGRAMS(1, .from = CLIENT6, .port = 1), 3);
    sleep(32);
    inside("xdplimit ban " BANNED " 1h"); /* which waits for no backup */
    for (int cut = 0; cut < 2; cut++) {
        container_cut_power();
        container_boot();
        ASSERT_COUNT(DATAGRAMS(10, .from = BANNED) + DATAGRAMS(10, .from = CLIENT6), 0);
        sleep(2);
    }
    ASSERT_COUNT(LIMITED(10), 2);
}

Test(lifecycle, an_upgrade_from_0_2_0_has_no_gap_and_is_always_on_from_then)
{
    run("cp %s.deb " DISK "/root/old.deb", release("0.2.0"));
    lab_add_second_link();
    install("old", POLICY);
    inside("systemctl enable --now xdplimit-serve; xdplimit ban " BANNED " 1h");
    ASSERT_COUNT(LIMITED(3), 3);
    assert_no_gap("dpkg -i /root/new.deb");
    await_inside("curl -s 127.0.0.1:9464/metrics | grep -x 'xdplimit_loaded 1'");

    run("ip link delete wan2");
    assert_second_link_gets_limited();
    write_file(DISK SAVED_POLICY, POLICY "limt web 1/s\n");
    reboot();
    ASSERT_COUNT(DENIED() + DATAGRAMS(10, .from = BANNED) + LIMITED(10), 2);
    assert_fallback_is_told();
}

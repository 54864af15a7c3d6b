/* Rules as they are typed. Periods are long, so that nothing depends on the machine's speed. */
#include "harness.h"

LAB_SUITE(limits);

Test(limits, change_live_and_keep_what_is_spent)
{
    run("xdplimit attach wan");
    ASSERT_COUNT(DATAGRAMS(50), 50);

    const char *program = run("ip link show wan");

    run("xdplimit limit svc 10/h udp");
    ASSERT_COUNT(DATAGRAMS(50), 10);
    run("xdplimit limit svc 25/h udp");
    ASSERT_COUNT(DATAGRAMS(50), 15);
    run("xdplimit limit svc 5/h udp");
    ASSERT_COUNT(DATAGRAMS(50), 0);
    ASSERT_COUNT(DATAGRAMS(50, .from = OTHER4), 5);
    run("xdplimit remove limit svc");
    ASSERT_COUNT(DATAGRAMS(50), 50);
    ASSERT_TEXT(run("ip link show wan"), program);
}

TEST_ON_BOTH_HOOKS(limits, matches_and_keys)
{
    attach_with(mode, "limit web 3/h connections tcp port 80,443\n"
                      "limit net 6/h udp port 1 per /24,/32\n"
                      "limit sum 7/h udp port 2 per total\n"
                      "limit size 1000B/h udp port 3\n"
                      "limit ntp 1/h udp sport 123 to " SERVER4 "\n"
                      "limit rest 4/h udp otherwise\n");
    ASSERT_COUNT(HANDSHAKES(2, .port = 80).accepted, 2);
    ASSERT_COUNT(HANDSHAKES(2, .port = 443).accepted, 1);
    ASSERT_COUNT(HANDSHAKES(5, .port = 81).accepted, 5);
    ASSERT_COUNT(DATAGRAMS(5, .port = 1) + DATAGRAMS(5, .port = 1, .from = OTHER4), 6);
    ASSERT_COUNT(DATAGRAMS(5, .port = 1, .from = CLIENT6), 5);
    ASSERT_COUNT(DATAGRAMS(5, .port = 1, .from = OTHER6), 1);
    /* Not from CLIENT4, whose handshakes have made it a regular for whom room would be kept. */
    ASSERT_COUNT(DATAGRAMS(5, .port = 2, .from = OTHER4) + DATAGRAMS(5, .port = 2, .from = CLIENT6),
                 7);
    ASSERT_COUNT(DATAGRAMS(9, .port = 3, .size = 300 - 28), 4);
    ASSERT_COUNT(DATAGRAMS(9, .sport = 123), 1);
    ASSERT_COUNT(DATAGRAMS(9, .sport = 123, .from = CLIENT6), 4);
    ASSERT_COUNT(DATAGRAMS(9), 4);
}

TEST_ON_BOTH_HOOKS(limits, on_one_interface)
{
    lab_add_second_link();
    run("xdplimit attach wan wan2 --mode %s; xdplimit limit slow 3/h on wan2", mode);
    ASSERT_COUNT(DATAGRAMS(10, .link = LINK_FIRST), 10);
    ASSERT_COUNT(DATAGRAMS(10, .link = LINK_SECOND), 3);
}

Test(limits, room_returns_with_no_process)
{
    run("xdplimit attach wan --limit 1/100ms");
    for (unsigned delivered = 0, tries = 0; delivered < 3; tries++) {
        ASSERT_BETWEEN(tries, 0, patience_ms() / 10);
        delivered += DATAGRAMS(1);
        usleep(10000);
    }
}

Test(limits, observe_only_counts)
{
    attach_with("auto", "limit trial 10/h udp observe\n");
    ASSERT_COUNT(DATAGRAMS(25), 25);
    ASSERT_COUNT(counter("rules.trial.observed.packets"), 15);
    ASSERT_COUNT(counter("dropped.packets"), 0);
}

TEST_ON_BOTH_HOOKS(limits, reject_resets_connections)
{
    make_wire_real();
    attach_with(mode, "limit web 2/h connections tcp reject\n"
                      "limit dns 2/h udp reject\n");
    for (int ipv6 = 0; ipv6 <= 1; ipv6++) {
        const char *client = ipv6 ? CLIENT6 : CLIENT4;
        const struct handshakes handshakes = HANDSHAKES(5, .from = client);

        ASSERT_COUNT(handshakes.accepted, 2);
        ASSERT_COUNT(handshakes.reset, 3);
        ASSERT_COUNT(DATAGRAMS(5, .from = client), 2);
    }
}

Test(limits, stats_table_names_the_rules)
{
    attach_with("auto", "limit service 100/h udp\n");
    ASSERT_COUNT(DATAGRAMS(337), 100);

    const char *table = run("xdplimit stats");

    ASSERT_CONTAINS(table, "service");
    ASSERT_CONTAINS(table, "237");
}

TEST_ON_BOTH_HOOKS(limits, guard_control)
{
    attach_with(mode, "limit all 0/s\nguard control 5/h\n");
    ASSERT_COUNT(DATAGRAMS(20, .sport = 67, .port = 68), 5);
    ASSERT_COUNT(DATAGRAMS(20, .sport = 67, .port = 68, .from = OTHER4), 5);
    run("xdplimit guard control off");
    ASSERT_COUNT(DATAGRAMS(20, .sport = 67, .port = 68), 20);
    apply("limit all 0/s observe\nguard control 5/h\n");
    ASSERT_COUNT(DATAGRAMS(20, .sport = 67, .port = 68), 20);
}

/* The guard is for fragments with no known first. The rule counts whole datagrams. */
TEST_ON_BOTH_HOOKS(limits, fragmented_datagrams)
{
    attach_with(mode, "limit dns 15/h udp port 53\nguard fragments 10/h\n");
    FOR_EACH_FAMILY(f)
        ASSERT_COUNT(DATAGRAMS(20, .port = 53, .size = 4000, .from = f->remote), 15);
    ASSERT_COUNT(counter("reasons.fragments.packets"), 0);
}

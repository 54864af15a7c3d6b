/* `top` when it is not on a terminal. */
#include <netinet/ip_icmp.h>

#include "harness.h"
#include "lab/flooder.h"

LAB_SUITE(top);

static void assert_row(const char *top, int index, const char *source, const char *rule,
                       long long passed, long long dropped)
{
    ASSERT_TEXT(json_string_at(top, text("sources.%d.source", index)), source);
    ASSERT_TEXT(json_string_at(top, text("sources.%d.rule", index)), rule);
    ASSERT_COUNT(json_integer_at(top, text("sources.%d.passed", index)), passed);
    ASSERT_COUNT(json_integer_at(top, text("sources.%d.dropped", index)), dropped);
}

Test(top, lists_the_most_dropped_first)
{
    attach_with("auto", "limit svc 5/h udp port 9000\n");
    ASSERT_LACKS(run("xdplimit top --json"), "svc");
    ASSERT_COUNT(DATAGRAMS(3, .from = OTHER4) + DATAGRAMS(12, .from = CLIENT4) +
                     DATAGRAMS(40, .from = CLIENT6),
                 13);

    const char *top = run("xdplimit top --json");

    assert_row(top, 0, "2001:db8:c000:7::/64", "svc", 5, 35);
    assert_row(top, 1, CLIENT4, "svc", 5, 7);
    assert_row(top, 2, OTHER4, "svc", 3, 0);
}

Test(top, prints_a_plain_table_into_a_pipe)
{
    attach_with("auto", "limit svc 5/h udp port 9000\n");
    ASSERT_COUNT(DATAGRAMS(3, .from = OTHER4) + DATAGRAMS(12, .from = CLIENT4), 8);
    ASSERT_CONTAINS(run("xdplimit top | tr -s ' '"), "SOURCE RULE PASSED DROPPED OBSERVED PEAK/S\n"
                                                     "203.0.113.7 svc 5 7 0 12\n");
    ASSERT_LACKS(run("xdplimit top --rows 1"), OTHER4);
}

Test(top, takes_no_destination_for_a_source)
{
    attach_with("auto", "limit svc 5/h udp port 9000 per destination\n");
    ASSERT_COUNT(DATAGRAMS(3, .from = OTHER4) + DATAGRAMS(12, .from = CLIENT4), 5);
    ASSERT_CONTAINS(run("xdplimit top"), "to " SERVER4 "  svc");
    ASSERT_CONTAINS(run("xdplimit top --json"),
                    "\"source\": null, \"destination\": \"" SERVER4 "\"");
    ASSERT_CONTAINS(run("xdplimit events"), "traffic to " SERVER4 " went over rule svc");
    ASSERT_TEXT(json_string_at(run("xdplimit explain --json " SERVER4), "standing"), "clear");
    ASSERT_LACKS(run("xdplimit explain " SERVER4), "went over");
    ASSERT_CONTAINS(run("xdplimit explain " CLIENT4), "counted by destination");
}

Test(top, groups_by_prefix)
{
    attach_with("auto", "limit svc 5/h udp port 9000\n");
    ASSERT_COUNT(DATAGRAMS(9, .from = CLIENT4) + DATAGRAMS(9, .from = OTHER4) +
                     DATAGRAMS(6, .from = CLIENT6) + DATAGRAMS(7, .from = "2001:db8:c000:9::1") +
                     DATAGRAMS(1, .from = OTHER6),
                 21);

    const char *top = run("xdplimit top --json --per /24,/48");

    assert_row(top, 0, "203.0.113.0/24", "svc", 10, 8);
    assert_row(top, 1, "2001:db8:c000::/48", "svc", 10, 3);
    assert_row(top, 2, "2001:db8:c001::/48", "svc", 1, 0);
    ASSERT_COUNT(json_integer_at(top, "sources.0.members"), 2);
}

Test(top, joins_sampled_drops_by_a_total_to_counted_passes)
{
    attach_with("auto", "limit all 8/h udp port 9000 per total\n");
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT6) + DATAGRAMS(12, .from = CLIENT4), 8);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4) + DATAGRAMS(20, .from = CLIENT6), 0);

    const char *top = run("xdplimit top --json");

    assert_row(top, 0, "2001:db8:c000:7::/64", "all", 3, 20);
    assert_row(top, 1, CLIENT4, "all", 5, 7);
    assert_row(top, 2, OTHER4, "all", 0, 1);
    ASSERT_TEXT(run("xdplimit top --json | jq -c '[.sources[] | select(.rule == \"all\") |"
                    " [.estimated, .members]]'"),
                "[[true,1],[true,1],[true,1]]\n");
    top = run("xdplimit top | tr -s ' '");
    ASSERT_CONTAINS(top, CLIENT4 " all 5 ~7 0 12\n");
    ASSERT_CONTAINS(top, "\n~ estimated from samples\n");
    top = run("xdplimit top --json --per /24,/48");
    assert_row(top, 1, "203.0.113.0/24", "all", 5, 8);
    ASSERT_COUNT(json_integer_at(top, "sources.1.members"), 2);
}

Test(top, estimates_a_flood_that_a_total_drops)
{
    unsigned passed = 0;

    attach_with("auto", "limit all 8/h udp port 9000 per total\n");
    for (unsigned i = 0; i < 200; i++)
        passed += DATAGRAMS(100);

    const char *top = run("xdplimit top --json");

    ASSERT_COUNT(json_integer_at(top, "sources.0.passed"), passed);
    ASSERT_BETWEEN(json_integer_at(top, "sources.0.dropped"), 12000, 30000);
}

Test(top, counts_no_drop_twice_under_a_guard_with_a_total)
{
    const struct sender sender = sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST));

    /* Each source may send 2, and all of them 8. */
    attach_with("auto", "limit rest 1k/s\nguard control 2/h\n");
    for (unsigned source = 1; source <= 5; source++)
        for (unsigned i = 0; i < 10 + source; i++)
            MUST(sender_send(&sender, ICMP(nth_source(XL_IPV4, source), ICMP_DEST_UNREACH)));
    lab_settle(LINK_FIRST);
    ASSERT_TEXT(run("xdplimit top --json | jq -c '[.sources[] | select(.rule == \"guard control\")"
                    " | select(.source | startswith(\"10.\")) | .dropped]'"),
                "[15,12,11,10,9]\n");
    close(sender.fd);
}

Test(top, shows_what_a_total_would_drop)
{
    attach_with("auto", "limit all 5/h udp port 9000 per total\n"
                        "limit try 2/h udp port 7 per total observe\n");
    ASSERT_COUNT(DATAGRAMS(6, .from = OTHER4, .port = 7), 6);
    run("xdplimit apply --observe " POLICY_FILE);
    ASSERT_COUNT(DATAGRAMS(12, .from = CLIENT4), 12);

    const char *top = run("xdplimit top | tr -s ' '");

    ASSERT_CONTAINS(top, CLIENT4 " all 5 ~0 ~7 ");
    ASSERT_CONTAINS(top, OTHER4 " try 2 0 4 ");
}

Test(top, says_that_it_misses_drops_by_totals_with_sampling_off)
{
    attach_with("auto", "limit svc 5/h udp port 7\nsampling off\n");
    ASSERT_TEXT(attempt("xdplimit top").err, "");
    run("xdplimit limit all 5/h udp port 9000 per total");
    ASSERT_COUNT(DATAGRAMS(12), 5);

    const struct outcome top = attempt("xdplimit top --json");

    ASSERT_COUNT(json_integer_at(top.out, "sources.0.passed"), 5);
    ASSERT_CONTAINS(top.out, "\"estimated\": true");
    ASSERT_CONTAINS(top.err, "drops by totals are not shown");
}

Test(top, names_lists_bans_and_observers)
{
    attach_with("auto", "deny " CLIENT4 "\nlimit try 2/h udp port 9000 observe\n");
    run("xdplimit ban " OTHER4 " 1h");
    ASSERT_COUNT(DATAGRAMS(7, .from = CLIENT4) + DATAGRAMS(4, .from = OTHER4), 0);
    ASSERT_COUNT(DATAGRAMS(5, .from = CLIENT6), 5);

    const char *top = run("xdplimit top --json");

    assert_row(top, 0, CLIENT4, "deny list", 0, 7);
    assert_row(top, 1, OTHER4, "manual ban", 0, 4);
    assert_row(top, 2, "2001:db8:c000:7::/64", "try", 2, 0);
    ASSERT_COUNT(json_integer_at(top, "sources.2.observed"), 3);
}

Test(top, leaves_out_idle_sources_and_removed_rules)
{
    attach_with("auto", "limit svc 5/h udp port 9000\nlimit echo 5/h udp port 7\n");
    run("xdplimit limit all 3/h udp port 8 per total");
    ASSERT_COUNT(DATAGRAMS(2, .from = "203.0.113.9", .port = 8), 2);
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT4, .port = 8), 1);
    ASSERT_COUNT(DATAGRAMS(9, .from = CLIENT4), 5);
    usleep(10100000);
    ASSERT_COUNT(DATAGRAMS(2, .from = CLIENT6, .port = 7), 2);
    run("xdplimit remove limit echo");
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4), 1);
    /* A source that a total refuses is not idle, and keeps its passes. */
    ASSERT_COUNT(DATAGRAMS(4, .from = "203.0.113.9", .port = 8), 0);

    /* The peer's own MLD reports come when they please. */
    const char *top =
        run("xdplimit top --json | jq 'del(.sources[] | select(.source == \"fe80::2\"))'");

    assert_row(top, 0, "203.0.113.9", "all", 2, 4);
    assert_row(top, 1, OTHER4, "svc", 1, 0);
    ASSERT_LACKS(top, CLIENT4);
    ASSERT_LACKS(top, "2001:");
}

Test(top, bad_input)
{
    assert_refused(1, "no limiter", "xdplimit top");
    assert_refused(2, "/24,/48", "xdplimit top --per /33,/48");
    assert_refused(2, "/24,/48", "xdplimit top --per /8,/16,/24");
    assert_refused(2, "number of rows", "xdplimit top --rows 0");
}

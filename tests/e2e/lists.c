/* allow, deny and tier, and the lifelines that a list must not cut by accident. */
#include "harness.h"

#define OVER_SSH "SSH_CONNECTION='" CLIENT4 " 50000 " SERVER4 " 22' "

LAB_SUITE(lists);

Test(lists, allow_beats_deny_bans_and_rules)
{
    run("xdplimit attach wan --limit 3/h; xdplimit deny 203.0.113.0/25 2001:db8:c000::/48;"
        "xdplimit allow " CLIENT4 " " CLIENT6 "; xdplimit ban " CLIENT4 " 1h");
    ASSERT_COUNT(DATAGRAMS(9, .from = CLIENT4), 9);
    ASSERT_COUNT(DATAGRAMS(9, .from = CLIENT6), 9);
    ASSERT_COUNT(DATAGRAMS(9, .from = "203.0.113.8"), 0);
    ASSERT_COUNT(DATAGRAMS(9, .from = "2001:db8:c000:9::1"), 0);
    ASSERT_COUNT(DATAGRAMS(9, .from = OTHER4), 3);
    ASSERT_COUNT(counter("reasons.deny.packets"), 18);

    run("xdplimit remove allow " CLIENT6 "; xdplimit remove deny 203.0.113.0/25");
    ASSERT_COUNT(DATAGRAMS(9, .from = CLIENT6), 0);
    ASSERT_COUNT(DATAGRAMS(9, .from = "203.0.113.8"), 3);
}

Test(lists, an_address_is_in_every_tier_that_covers_it)
{
    attach_with("auto", "tier wide 203.0.113.0/24 2001:db8:c000::/36\n"
                        "tier narrow " CLIENT4 " 2001:db8:c000::/48\n"
                        "limit wide 2/h udp port 1 from @wide\n"
                        "limit narrow 3/h udp port 2 from @narrow\n"
                        "limit outside 4/h udp port 3 not from @narrow\n");
    for (int ipv6 = 0; ipv6 <= 1; ipv6++) {
        const char *in_both = ipv6 ? CLIENT6 : CLIENT4, *in_wide = ipv6 ? OTHER6 : OTHER4;

        ASSERT_COUNT(DATAGRAMS(9, .from = in_both, .port = 1), 2);
        ASSERT_COUNT(DATAGRAMS(9, .from = in_both, .port = 2), 3);
        ASSERT_COUNT(DATAGRAMS(9, .from = in_both, .port = 3), 9);
        ASSERT_COUNT(DATAGRAMS(9, .from = in_wide, .port = 1), 2);
        ASSERT_COUNT(DATAGRAMS(9, .from = in_wide, .port = 2), 9);
        ASSERT_COUNT(DATAGRAMS(9, .from = in_wide, .port = 3), 4);
    }
}

Test(lists, repeating_a_file_replaces_its_entries)
{
    write_file("/run/drop.txt", "Title\r\n203.0.113.5-203.0.113.7 ; a range\r\n" CLIENT6);
    attach_with("auto", "deny file drop.txt\ndeny 203.0.113.99\n");
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT4) + DATAGRAMS(1, .from = CLIENT6), 0);
    ASSERT_COUNT(DATAGRAMS(1, .from = "203.0.113.4") + DATAGRAMS(1, .from = "203.0.113.8"), 2);

    /* A file is read when it is named, and not by other changes. */
    write_file("/run/drop.txt", OTHER4 "\n");
    run("xdplimit limit web 5/s tcp");
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT4), 0);

    run("xdplimit deny file /run/drop.txt");
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT4) + DATAGRAMS(1, .from = CLIENT6), 2);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4) + DATAGRAMS(1, .from = "203.0.113.99"), 0);
}

Test(lists, a_long_list)
{
    const unsigned count = scaled(60000, 3000);
    FILE *list = fopen("/run/drop.txt", "w");

    MUST(list != NULL);
    for (unsigned i = 0; i < count; i++)
        fprintf(list, "2001:db8:c100:%x::/65\n", i);
    MUST(fclose(list) == 0);

    attach_with("auto", "deny file drop.txt\n");
    ASSERT_COUNT(DATAGRAMS(1, .from = "2001:db8:c100::1"), 0);
    ASSERT_COUNT(DATAGRAMS(1, .from = text("2001:db8:c100:%x::1", count - 1)), 0);
    ASSERT_COUNT(DATAGRAMS(1, .from = text("2001:db8:c100:%x::1", count)), 1);
    ASSERT_COUNT(DATAGRAMS(1, .from = "2001:db8:c100:5:8000::1"), 1);
}

Test(lists, a_file_skips_lifelines_with_a_warning)
{
    write_file("/run/drop.txt",
               SERVER4 "\n" GATEWAY4 "\n2001:db8:1::/48\n203.0.113.0/28\n" OTHER4 "\n");
    run("xdplimit attach wan");

    const char *warnings = run(OVER_SSH "xdplimit deny file /run/drop.txt 2>&1");

    ASSERT_CONTAINS(warnings, "warning");
    ASSERT_CONTAINS(warnings, GATEWAY4);
    ASSERT_COUNT(DATAGRAMS(1, .from = GATEWAY4), 1);
    ASSERT_COUNT(DATAGRAMS(1, .from = GATEWAY6), 1);
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT4), 1);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4), 0);
}

Test(lists, the_source_of_dhcp_clients_is_a_lifeline)
{
    run("xdplimit attach wan; xdplimit deny 0.0.0.0/8");
    assert_refused(2, "DHCP clients", "xdplimit deny 0.0.0.0");
    assert_refused(2, "DHCP clients", "xdplimit ban 0.0.0.0/8 1h");
}

/* The recipe in the policy reference. */
Test(lists, countries)
{
    write_file("/run/countries.csv", "start_ip,end_ip,country\n203.0.113.0,203.0.113.15,JP\n"
                                     "203.0.113.16,203.0.113.255,US\n"
                                     "2001:db8:c000::,2001:db8:c000:ffff:ffff:ffff:ffff:ffff,KR\n");
    run("gzip /run/countries.csv");
    attach_with("auto", "tier asia file countries.csv.gz where country=JP,KR\n"
                        "limit abroad 2/h udp not from @asia\n");
    run("xdplimit save; xdplimit unload; xdplimit apply /etc/xdplimit/policy.conf");
    ASSERT_CONTAINS(run("xdplimit show"), "file /run/countries.csv.gz where country=JP,KR\n");
    ASSERT_COUNT(DATAGRAMS(5, .from = "203.0.113.15") + DATAGRAMS(5, .from = CLIENT6), 10);
    ASSERT_COUNT(DATAGRAMS(5, .from = "203.0.113.16"), 2);

    run("xdplimit tier asia file /run/countries.csv.gz where country=US");
    ASSERT_COUNT(DATAGRAMS(5, .from = "203.0.113.17"), 5);
    ASSERT_COUNT(DATAGRAMS(5, .from = "203.0.113.14"), 2);
}

Test(lists, a_typed_lifeline_needs_force)
{
    run("xdplimit attach wan");
    assert_refused(2, "--force", "xdplimit deny " SERVER4);
    assert_refused(2, "--force", "xdplimit deny " GATEWAY6);
    assert_refused(2, "--force", OVER_SSH "xdplimit deny 203.0.113.0/24");
    assert_refused(2, "--force", "xdplimit ban " GATEWAY4 " 1h");
    assert_refused(2, "--force", OVER_SSH "xdplimit ban " CLIENT4 " 1h");
    ASSERT_COUNT(DATAGRAMS(1, .from = GATEWAY4) + DATAGRAMS(1, .from = CLIENT4), 2);

    run("xdplimit deny " GATEWAY4 " --force;" OVER_SSH "xdplimit ban " CLIENT4 " 1h --force");
    run("xdplimit limit web 5/s tcp");
    ASSERT_COUNT(DATAGRAMS(1, .from = GATEWAY4) + DATAGRAMS(1, .from = CLIENT4), 0);
}

Test(lists, files_outlast_typed_changes_and_a_resize)
{
    run("cd /run; echo key-of-acme-0001,Acme > keys; echo 203.0.113.2 > tier; echo 203.0.113.1 > "
        "list;"
        "mawk 'BEGIN { for (i = 0; i < 5e4; i++) printf \"11.%%d.%%d.1\\n\", i / 256, i %% 256 }' "
        ">> list");
    attach_with("auto", "deny file list\ntier t file tier\ntier t keys keys\n");
    run("cd /run; mkdir kept; mv keys tier list kept; xdplimit limit t 0/s from @t; xdplimit "
        "resize 1000");

    /* The first overflows its room, and the last fits again. */
    static const char *const edits[] = {
        "deny $(seq -f 2001:db9:%g::1 9000)", "limit u 1/s udp port 1",
        "remove deny $(seq -f 2001:db9:%g::1 9000)", "guard syn 5k/s"};

    for (size_t i = 0; i < ARRAY_SIZE(edits); i++) {
        run("xdplimit %s", edits[i]);
        ASSERT_COUNT(DATAGRAMS(1, .from = "203.0.113.1") + DATAGRAMS(1, .from = "203.0.113.2"), 0);
        ASSERT_COUNT(DATAGRAMS(1, .from = "203.0.113.3"), 1);
    }
    assert_refused(2, "of the file /run/list", "xdplimit remove deny 203.0.113.1");
    run("xdplimit allow 203.0.113.1");
    ASSERT_COUNT(DATAGRAMS(1, .from = "203.0.113.1"), 1);
    ASSERT_TEXT(
        run("mv /run/kept/* /run; xdplimit apply --dry-run " POLICY_FILE " | grep -c '^~' || :"),
        "0\n");
}

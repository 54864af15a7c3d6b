/* Seeing what traffic is: `top` with no rule, `top --by`, `capture`, and what is dropping now. */
#include "e2e/harness.h"
#include "e2e/harness/await.h"
#include "lab/clock.h"

#define CAPTURED "/run/samples.pcapng"

LAB_SUITE(watching);

/* So few that each is sampled. */
static void send_some(void)
{
    ASSERT_COUNT(DATAGRAMS(30, .from = CLIENT4, .sport = 123, .size = 440), 5);
    ASSERT_COUNT(DATAGRAMS(20, .from = OTHER4, .port = 7, .sport = 5000), 20);
    ASSERT_COUNT(DATAGRAMS(10, .from = CLIENT6, .port = 7, .sport = 6000), 10);
}

/* tcpdump changes to a user of its own. */
static void start(void)
{
    write_file("/etc/passwd", "root:x:0:0::/run:/bin/sh\ntcpdump:x:0:0::/run:/bin/sh\n");
    attach_with("native", "allow " CLIENT6 "\nlimit svc 5/h udp port 9000\n");
}

Test(watching, top_shows_sources_that_no_rule_counts)
{
    start();
    send_some();

    const char *top = run("xdplimit top");

    ASSERT_CONTAINS(run("xdplimit top | tr -s ' '"),
                    "PEAK/S\n" CLIENT4 " svc 5 25 0 30\n" OTHER4 " no rule ~20 0 0 20\n"
                    "2001:db8:c000:7::/64 allow list ~10 0 0 10\n");
    ASSERT_LACKS(top, "SOURCES");
    top = run("xdplimit top --json --per /24");
    ASSERT_TEXT(json_string_at(top, "sources.1.source"), "203.0.113.0/24");
    ASSERT_COUNT(json_integer_at(top, "sources.1.peak"), 50);
    ASSERT_CONTAINS(top, "\"estimated\": true");
}

Test(watching, top_sums_the_light_sources)
{
    start();
    for (unsigned host = 1; host <= 60; host++)
        DATAGRAMS(1, .from = text("203.0.113.%u", host));
    /* The gateway may have a row too. */
    run("xdplimit top | tail -n 1 | grep -E '^and 1. more, with 1. passed and 0 dropped'");
    ASSERT_BETWEEN(strtol(run("xdplimit top | grep -c svc"), NULL, 10), 48, 50);
    ASSERT_TEXT(run("xdplimit top --rows all | grep -c svc"), "60\n");
    ASSERT_TEXT(run("xdplimit top --json | grep -c svc"), "60\n");
    ASSERT_LACKS(run("xdplimit top --rows 5"), "more");
    ASSERT_CONTAINS(run("xdplimit top --by source"), " lighter groups");
}

Test(watching, top_groups_by_fields)
{
    start();
    send_some();
    ASSERT_CONTAINS(run("xdplimit top --json --by proto,SPORT,length"),
                    "{\"proto\": \"udp\", \"sport\": 123, \"length\": 468, \"passed\": 5, "
                    "\"dropped\": 25, \"bytes\": 14040},\n");
    ASSERT_TEXT(run("xdplimit top --by source,destination,verdict,flags,ttl --rows 2 | tr -s ' '"),
                "SOURCE DESTINATION VERDICT FLAGS TTL PASSED DROPPED BYTES\n" CLIENT4 " " SERVER4
                " limit - 64 0 25 11.4 KiB\n" OTHER4 " " SERVER4 " passed - 64 20 0 1.2 KiB\n");
    HANDSHAKES(3, .port = 80);
    ASSERT_CONTAINS(run("xdplimit top --json --by flags,port"),
                    "{\"flags\": \"syn\", \"port\": 80, \"passed\": 3,");
    assert_refused(2, "did you mean 'sport'", "xdplimit top --by proto,sprot");
    assert_refused(2, "add fields", "xdplimit top --by ''");
    run("xdplimit sampling off");
    assert_refused(1, "sampling is off", "xdplimit top --by proto");
    assert_refused(1, "sampling is off", "xdplimit capture --recent " CAPTURED);
    assert_refused(1, "sampling is off", "xdplimit suggest");
    ASSERT_CONTAINS(run("xdplimit status"), "sampling");
}

static const char *captured(const char *options)
{
    return run("xdplimit capture --recent --filter udp %s - | tcpdump -nr - | wc -l", options);
}

Test(watching, capture_writes_what_other_programs_read)
{
    start();
    ASSERT_TEXT(captured(""), "0\n");
    ASSERT_COUNT(DATAGRAMS(3, .port = 7), 3);

    const struct process capture =
        process_start("xdplimit capture --count 60 --filter udp " CAPTURED, false);

    await_success("test -s " CAPTURED);
    send_some();
    ASSERT_TEXT(process_finish(capture).err, "60 samples of about 60 packets\n");
    ASSERT_TEXT(run("stat -c %%a " CAPTURED), "600\n");
    ASSERT_CONTAINS(run("tcpdump -nr " CAPTURED), CLIENT4 ".123 > " SERVER4 ".9000: NTP");
    ASSERT_TEXT(run("tshark -r " CAPTURED " -T fields -e frame.interface_name -e frame.len "
                    "-e frame.comment | uniq -c | tr -s ' \t' ' '"),
                " 5 wan 482 passed by rule svc; 1 in 1\n"
                " 25 wan 482 dropped by rule svc (limit); 1 in 1\n"
                " 20 wan 74 passed; 1 in 1\n"
                " 10 wan 94 passed, allowed; 1 in 1\n");
    ASSERT_COUNT(json_integer_at(run("xdplimit replay " CAPTURED " --json --policy " POLICY_FILE),
                                 "dropped.packets"),
                 25);
    ASSERT_TEXT(captured("--dropped"), "25\n");
    ASSERT_TEXT(captured("--passed --rule svc"), "5\n");
    ASSERT_TEXT(captured("--rule svc --count 7"), "7\n");
    ASSERT_TEXT(run("xdplimit capture --seconds 100ms --filter udp - | tcpdump -nr - | wc -l"),
                "0\n");
    ASSERT_TEXT(run("xdplimit capture --calm --filter 'udp and ip' - | tcpdump -nr - | wc -l"),
                "28\n");
}

Test(watching, capture_refuses_bad_input)
{
    assert_refused(1, "no limiter", "xdplimit capture " CAPTURED);
    start();
    assert_refused(2, "no rule 'web'", "xdplimit capture --rule web " CAPTURED);
    assert_refused(2, "cannot use the filter", "xdplimit capture --filter 'port port' " CAPTURED);
    assert_refused(2, "both dropped and passed", "xdplimit capture --dropped --passed " CAPTURED);
    assert_refused(2, "not a count", "xdplimit capture --count 0 " CAPTURED);
    assert_refused(2, "give one", "xdplimit capture --calm --seconds 3 " CAPTURED);
    assert_refused(1, "cannot write", "xdplimit capture --recent /run/none/file");
    assert_refused(1, "cannot write", "xdplimit capture --recent /dev/full");
    run("test ! -e " CAPTURED);
    ASSERT_TEXT(run("stat -c '%%u %%a' " PIN_DIR "/samples"), "0 600\n");
}

Test(watching, a_total_that_drops_shows_everywhere)
{
    attach_with("auto", "limit all 5/h udp per total\n");
    ASSERT_CONTAINS(run("xdplimit status --json"), "\"dropping\": []");
    ASSERT_COUNT(DATAGRAMS(9, .from = CLIENT4), 5);
    ASSERT_CONTAINS(run("xdplimit status"), "total all, since ");
    ASSERT_TEXT(json_string_at(run("xdplimit explain --json " OTHER4), "dropping.all.kind"),
                "total");
    ASSERT_CONTAINS(run("xdplimit events"), "flood      rule all began to drop\n");
    await_success("xdplimit events | grep -q 'rule all ceased to drop, after 1s'");
    ASSERT_LACKS(run("xdplimit status"), "dropping");
    ASSERT_CONTAINS(run("xdplimit events --json"), "\"state\": \"ceased\"");
}

Test(watching, a_temporary_rule_is_shown_and_never_saved)
{
    attach_with("auto", "limit svc 5/h udp port 7\n");
    run("xdplimit save; xdplimit limit long 0/s udp port 8 for 90min; xdplimit resize 2k; xdplimit "
        "save");
    run("xdplimit limit brief 0/s udp port 9000 for 5s");
    ASSERT_COUNT(DATAGRAMS(1, .port = 9000), 0);
    ASSERT_CONTAINS(run("xdplimit show"), "limit long 0/s udp port 8 for 1h");
    ASSERT_CONTAINS(run("xdplimit stats"), "long (1h");
    ASSERT_CONTAINS(run("xdplimit status --json"), "\"unsaved\": false");
    ASSERT_LACKS(run("cat /etc/xdplimit/policy.conf"), "long");
    ASSERT_TEXT(run("xdplimit limit svc 6/h"),
                "- limit svc 5/h udp port 7\n+ limit svc 6/h udp port 7\n");
    await_success("! xdplimit show | grep -q brief");
    clock_nap_ms(20);
    ASSERT_COUNT(DATAGRAMS(1, .port = 9000), 1);
    ASSERT_COUNT(DATAGRAMS(1, .port = 8), 0);
    ASSERT_LACKS(run("xdplimit stats; xdplimit explain " CLIENT4 " | grep -v ^events"), "brief");
    ASSERT_COUNT(json_integer_at(run("xdplimit status --json"), "policy.rules"), 2);
}

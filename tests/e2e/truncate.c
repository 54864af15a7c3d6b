/* dig and Unbound get their answers from NSD, though forged queries have spent the budgets. */
#include "examples.h"
#include "harness.h"
#include "harness/await.h"

#define FORGED "id\0\0\0\1\0\0\0\0\0\0\7example\3org\0\0\1\0\1"
#define ANSWER "192.0.2.80\n"

/* With one try, a query that is lost fails the test. */
#define DIG "ip netns exec peer dig +tries=1 +timeout=20 "

enum {
    CEILING = 100
};

static void start_nsd(void)
{
    lab_open();
    run("ip netns exec peer sh -c 'echo 1 >/proc/sys/net/ipv6/ip_nonlocal_bind'");
    write_file("/run/example.zone", "example.org. 60 SOA ns.example.org. . 1 60 60 60 60\n"
                                    "*.example.org. 60 A " ANSWER);
    write_file(
        "/run/nsd.conf",
        "server:\n ip-address: " SERVER4 "\n ip-address: " SERVER6 "\n username: \"\"\n"
        " database: \"\"\n pidfile: \"\"\n zonelistfile: /run/zones\n xfrdfile: \"\"\n"
        " xfrdir: /run\n zonesdir: /run\n rrl-ratelimit: 0\nremote-control:\n control-enable: no\n"
        "zone:\n name: example.org\n zonefile: /run/example.zone\n");
    process_start("exec nsd -d -c /run/nsd.conf", false);
    await_success("dig +tries=1 +timeout=1 @" SERVER4 " example.org soa");
}

TestSuite(truncate, .init = start_nsd);

static void start_unbound(const char *address, const char *server, unsigned port)
{
    write_file(text("/run/unbound%u.conf", port),
               text("server:\n interface: 127.0.0.1@%u\n outgoing-interface: %s\n"
                    " username: \"\"\n chroot: \"\"\n directory: /run\n pidfile: \"\"\n"
                    " use-syslog: no\n module-config: iterator\n"
                    "stub-zone:\n name: example.org\n stub-addr: %s\n",
                    port, address, server));
    process_start(text("exec ip netns exec peer unbound -d -c /run/unbound%u.conf", port), false);
    await_success(
        text("ip netns exec peer dig +tries=1 +timeout=1 @127.0.0.1 -p %u localhost", port));
}

static void forge_queries(unsigned count, struct prefix from)
{
    forge(count, UDP_FLOOD(.from = from, .port = 53, .payload = FORGED,
                           .payload_size = sizeof(FORGED) - 1));
}

static void assert_clients_are_answered(const char *mode)
{
    attach_with(mode, dns_conf);
    run("xdplimit limit dns-total %d/day udp port 53 per total truncate", CEILING);
    forge_queries(5 * CEILING, (struct prefix){0});
    ASSERT_COUNT(counter("reasons.limit.packets"), 4LL * CEILING);
    FOR_EACH_FAMILY(f) {
        const char *resolver = is_ipv6(f->server) ? OTHER6 : OTHER4;
        const char *dig = text(DIG "@%s a.example.org -b %s", f->server, f->remote);
        const unsigned port = 5300 + is_ipv6(f->server);

        /* On one flow, which the first reply must not have opened. */
        ASSERT_CONTAINS(run("%s#4000 +ignore +noedns", dig), "flags: qr aa tc rd;");
        ASSERT_CONTAINS(run("%s#4000 +ignore +dnssec", dig), "flags: do; udp: 1232");
        ASSERT_CONTAINS(run("%s#4000 +ignore", dig), "flags: qr aa tc rd;");
        ASSERT_TEXT(run("%s +short", dig), ANSWER);

        start_unbound(resolver, f->server, port);
        forge_queries(1000, ip(resolver));
        ASSERT_TEXT(run(DIG "@127.0.0.1 -p %u b.example.org +short", port), ANSWER);
    }
    ASSERT_BETWEEN(counter("truncated"), 200, counter("dropped.packets"));
    ASSERT_CONTAINS(run("xdplimit stats"), "truncated DNS replies sent: ");
}

TEST_ON_BOTH_HOOKS(truncate, real_clients_are_answered)
{
    make_wire_real();
    assert_clients_are_answered(mode);
}

/* The peer leaves its checksums to the device, and the server's kernel must finish the reply's. */
Test(truncate, queries_with_no_checksum_yet)
{
    run("ethtool -K wan tx off");
    assert_clients_are_answered("tc");
}

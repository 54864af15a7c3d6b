/* The host's own traffic under the harshest policy. Nothing here needs conntrack. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "harness.h"

#define FILE_SIZE 300000
#define REPLIES   100

LAB_SUITE(own_traffic);

struct family {
    const char *server;
    const char *remote;
};

static const struct family families[] = {{SERVER4, CLIENT4}, {SERVER6, CLIENT6}};

static void assert_downloads_and_look_ups_work(void)
{
    for (const struct family *f = families; f < families + ARRAY_SIZE(families); f++) {
        const struct endpoint local = ON_SERVER(f->server, 0);
        const struct connection web = tcp_connect(local, ON_PEER(f->remote, 443));

        ASSERT_COUNT(tcp_transfer(web.server, web.client, FILE_SIZE, patience_ms()), FILE_SIZE);
        cr_assert(udp_query(local, ON_PEER(f->remote, 53), true, 100), "%s", f->remote);
        cr_assert(udp_query(local, ON_PEER(f->remote, 53), true, 4000), "fragments, %s", f->remote);
        ASSERT_COUNT(DATAGRAMS(3, .from = f->remote), 0);
        tcp_close(web);
    }
}

TEST_ON_BOTH_HOOKS(own_traffic, replies_pass_limits_and_bans)
{
    attach_with(mode, "limit all 0/s\n");
    assert_downloads_and_look_ups_work();
    apply("");
    run("xdplimit ban " CLIENT4 " 1h; xdplimit ban " CLIENT6 " 1h");
    assert_downloads_and_look_ups_work();
}

static void assert_replies_pass_among_refusals(const struct family *family, uint16_t port)
{
    const struct endpoint local = ON_SERVER(family->server, port);
    AUTO_CLOSE const int asking = udp_connect(local, ON_PEER(family->remote, 53));
    AUTO_CLOSE const int answering = udp_connect(ON_PEER(family->remote, 53), local);
    AUTO_CLOSE const int intruding = udp_connect(ON_PEER(family->remote, 54), local);

    for (unsigned i = 0; i < REPLIES; i++) {
        udp_send(answering, 32);
        udp_send(intruding, 32);
    }
    lab_settle(LINK_FIRST);
    ASSERT_COUNT(udp_drain(asking), REPLIES);
}

/* Each reply follows a refused packet that differs only in its source port. */
TEST_ON_BOTH_HOOKS(own_traffic, replies_pass_among_refusals)
{
    attach_with(mode, "limit all 1/h\n");
    for (const struct family *f = families; f < families + ARRAY_SIZE(families); f++) {
        ASSERT_COUNT(DATAGRAMS(3, .from = f->remote), 1);
        assert_replies_pass_among_refusals(f, 50000);
        assert_replies_pass_among_refusals(f, 123);
    }
}

Test(own_traffic, replies_are_held_when_asked)
{
    const struct endpoint local = ON_SERVER(SERVER4, 0);

    attach_with("auto", "limit all 1/h udp replies\ndeny " OTHER4 "\n");
    cr_assert(udp_query(local, ON_PEER(CLIENT4, 53), true, 100));
    cr_assert(!udp_query(local, ON_PEER(CLIENT4, 53), true, 100));
    cr_assert(!udp_query(local, ON_PEER(OTHER4, 53), true, 100));
}

static void attach_with_all_banned(const char *mode)
{
    attach_with(mode, "limit all 0/s\n");
    run("xdplimit ban 0.0.0.0/0 1h --force; xdplimit ban ::/0 1h --force");
}

TEST_ON_BOTH_HOOKS(own_traffic, neighbours_and_dhcp)
{
    attach_with_all_banned(mode);
    ASSERT_COUNT(DATAGRAMS(3, .from = GATEWAY4, .sport = 67, .port = 68), 3);
    ASSERT_COUNT(DATAGRAMS(3, .from = "fe80::2", .to = "fe80::1", .sport = 547, .port = 546), 3);
    ASSERT_COUNT(DATAGRAMS(3, .from = GATEWAY4, .sport = 67), 0);

    /* First the peer has to ask for the server, then the server for the peer. */
    for (int asker = HOST_PEER; asker >= HOST_SERVER; asker--) {
        run("ip -n %s neighbour flush dev %s nud all", asker == HOST_PEER ? "peer" : "server",
            asker == HOST_PEER ? "wire" : "wan");
        tcp_close(tcp_connect(ON_SERVER(SERVER4, 0), ON_PEER(CLIENT4, 443)));
        tcp_close(tcp_connect(ON_SERVER(SERVER6, 0), ON_PEER(CLIENT6, 443)));
    }
}

static void assert_upload_finds_mtu(const char *local, const char *remote)
{
    const struct connection upload = tcp_connect(ON_SERVER(local, 0), ON_INNER(remote, 443));
    struct tcp_info info;
    socklen_t size = sizeof(info);

    ASSERT_COUNT(tcp_transfer(upload.client, upload.server, FILE_SIZE, patience_ms()), FILE_SIZE);
    MUST(getsockopt(upload.client, SOL_TCP, TCP_INFO, &info, &size) == 0);
    ASSERT_COUNT(info.tcpi_pmtu, 1300);
}

TEST_ON_BOTH_HOOKS(own_traffic, path_mtu_discovery)
{
    lab_add_host(HOST_PEER);
    run("ip -n peer route add " INNER4 " dev inside mtu lock 1300;"
        "ip -n peer route add " INNER6 " dev inside mtu lock 1300");
    attach_with_all_banned(mode);
    assert_upload_finds_mtu(SERVER4, INNER4);
    assert_upload_finds_mtu(SERVER6, INNER6);
}

/* Ports that look like a client's, and source ports that look like a server's. */
TEST_ON_BOTH_HOOKS(own_traffic, strangers_gain_nothing_by_their_ports)
{
    run("xdplimit attach wan --mode %s", mode);
    for (const struct family *f = families; f < families + ARRAY_SIZE(families); f++) {
        apply("");

        const struct connection inbound =
            tcp_connect(ON_PEER(f->remote, 443), ON_SERVER(f->server, 50000));

        apply("limit all 0/s\n");
        ASSERT_COUNT(tcp_transfer(inbound.client, inbound.server, 1000, 300), 0);
        ASSERT_COUNT(HANDSHAKES(1, .from = f->remote, .sport = 80, .port = 50001).accepted, 0);
        ASSERT_COUNT(DATAGRAMS(5, .from = f->remote, .sport = 53, .port = 50000), 0);
        ASSERT_COUNT(DATAGRAMS(5, .from = f->remote, .sport = 53, .port = 53), 0);
    }
}

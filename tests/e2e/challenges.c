/* Clients get through a challenge, whatever stands between them and the server. */
#include <libgen.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "harness.h"

#define LOCAL_PORT     80
#define PUBLISHED_PORT 443

enum {
    /* To a local listener and to a container, in each family. */
    CLIENTS = 4
};

static void open_lab_with_container(void)
{
    open_lab_with_real_wire();
    masquerade();
    lab_add_server(0);
    publish_port(PUBLISHED_PORT, lab_fleet_end(0).ipv4, lab_fleet_end(0).ipv6);
}

TestSuite(challenges, .init = open_lab_with_container);

static void challenge_every_syn(const char *mode)
{
    attach_with(mode, "limit all 1M/s tcp\nguard syn 0/s\nguard strays 0/s\n");
}

static void assert_works(struct connection connection)
{
    assert_carries(connection.client, connection.server);
    assert_carries(connection.server, connection.client);
    tcp_close(connection);
}

/* Each from a source of its own, since one answer proves a source. */
static void assert_clients_connect(enum host host)
{
    FOR_EACH_FAMILY(f) {
        const bool ipv6 = is_ipv6(f->server);
        const struct link_end container = lab_fleet_end(0);
        const int listener = tcp_listen((struct endpoint){
            HOST_FLEET, ipv6 ? container.ipv6 : container.ipv4, CONTAINER_PORT, NULL});
        const struct endpoint inner = ON_INNER(f->inner, 0), first = ON_PEER(f->remote, 0),
                              second = ON_PEER(ipv6 ? OTHER6 : OTHER4, 0);

        assert_works(
            tcp_connect(host == HOST_INNER ? inner : first, ON_SERVER(f->server, LOCAL_PORT)));
        assert_works(tcp_join(listener, host == HOST_INNER ? inner : second,
                              ON_SERVER(f->server, PUBLISHED_PORT)));
    }
}

TEST_ON_BOTH_HOOKS(challenges, direct_clients_are_asked_once)
{
    challenge_every_syn(mode);
    assert_clients_connect(HOST_PEER);
    assert_clients_connect(HOST_PEER);
    ASSERT_COUNT(counter("challenges"), CLIENTS);
    ASSERT_COUNT(counter("answers"), CLIENTS);
    ASSERT_COUNT(counter("dropped.packets"), 2LL * CLIENTS);
}

TEST_ON_BOTH_HOOKS(challenges, clients_behind_a_strict_nat)
{
    lab_add_host(HOST_PEER);
    write_file("/run/home.nft", text("table inet home {\n"
                                     "  chain through {\n"
                                     "    type filter hook forward priority filter; policy drop\n"
                                     "    ct state established accept\n"
                                     "    iifname inside ct state new tcp flags == syn accept\n"
                                     "  }\n"
                                     "  chain in {\n"
                                     "    type filter hook input priority filter; policy drop\n"
                                     "  }\n"
                                     "  chain out {\n"
                                     "    type nat hook postrouting priority srcnat\n"
                                     "    tcp dport %1$u snat ip to " CLIENT4 " fully-random\n"
                                     "    tcp dport %1$u snat ip6 to " CLIENT6 " fully-random\n"
                                     "    tcp dport %2$u snat ip to " OTHER4 " fully-random\n"
                                     "    tcp dport %2$u snat ip6 to " OTHER6 " fully-random\n"
                                     "  }\n"
                                     "}\n",
                                     LOCAL_PORT, PUBLISHED_PORT));
    run("ip netns exec peer nft -f /run/home.nft");
    challenge_every_syn(mode);
    assert_clients_connect(HOST_INNER);
    ASSERT_COUNT(counter("challenges"), CLIENTS);
    ASSERT_COUNT(counter("answers"), CLIENTS);
}

TEST_ON_BOTH_HOOKS(challenges, clients_behind_a_firewall_that_eats_them)
{
    eat_challenges();
    challenge_every_syn(mode);
    assert_clients_connect(HOST_PEER);
    ASSERT_COUNT(counter("challenges"), CLIENTS);
    ASSERT_COUNT(counter("answers"), 0);
}

TEST_ON_BOTH_HOOKS(challenges, a_client_that_runs_lwip)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    const char *folder = dirname(program);

    /* lwIP checks every checksum. */
    run("ethtool -K wan tx off");
    /* Or the peer's kernel ends the handshake with an ICMP error. */
    run("ip -n peer route add blackhole 2001:db8:77::7");
    challenge_every_syn(mode);
    FOR_EACH_FAMILY(f) {
        AUTO_CLOSE const int listener = tcp_listen(ON_SERVER(f->server, LOCAL_PORT));
        char greeting[8] = "";

        /* From an address that is not the peer's, so that its kernel keeps out of it. */
        run("ip netns exec peer timeout %d %s/lwip-client wire $(cat /sys/class/net/wan/address)"
            " %s %s hello",
            patience_ms() / 1000, folder, is_ipv6(f->server) ? "2001:db8:77::7" : "192.0.2.77",
            f->server);
        lab_settle(LINK_FIRST);

        AUTO_CLOSE const int accepted = accept4(listener, NULL, NULL, SOCK_NONBLOCK);

        MUST(recv(accepted, greeting, sizeof(greeting) - 1, 0) > 0);
        ASSERT_TEXT(greeting, "hello");
    }
    ASSERT_COUNT(counter("challenges"), 2);
    ASSERT_COUNT(counter("answers"), 2);
}

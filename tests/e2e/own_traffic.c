/* The host's own traffic under the harshest policy. Nothing here needs conntrack. */
#include "harness.h"
#include "lab/flooder.h"

#define REPLIES 100

LAB_SUITE(own_traffic);

static void assert_downloads_and_look_ups_work(void)
{
    FOR_EACH_FAMILY(f) {
        assert_replies_reach(ON_SERVER(f->server, 0), f->remote);
        ASSERT_COUNT(DATAGRAMS(3, .from = f->remote), 0);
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

    udp_send(asking, 32);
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
    FOR_EACH_FAMILY(f) {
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

/* As an NTP client's are, whose port is a server's too. The flood is refused, and then passes. */
TEST_ON_BOTH_HOOKS(own_traffic, replies_pass_while_their_low_port_is_flooded)
{
    static const char *const policies[] = {"limit ntp 0/s udp port 123\n", "limit ntp 1k/s udp\n"};
    const struct sender wire = sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST));
    uint32_t forged = 0;

    run("xdplimit attach wan --mode %s", mode);
    run("xdplimit ban 203.0.113.0/24 1h; xdplimit ban 2001:db8:c000::/48 1h");
    for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
        apply(policies[i]);
        FOR_EACH_FAMILY(f) {
            const struct endpoint local = ON_SERVER(f->server, 123);

            for (unsigned query = 0; query < 40; query++) {
                for (unsigned sent = 0; sent < 100; sent++)
                    MUST(sender_send(&wire, UDP(nth_source(ip(f->remote).family, forged++), 123,
                                                .source_port = 123)));
                lab_settle(LINK_FIRST);
                cr_assert(
                    udp_query(local, ON_PEER(f->remote, 1000 + i * 100 + query), query % 2, 48),
                    "%s, query %u to %s", policies[i], query, f->remote);
            }
        }
    }
    ASSERT_COUNT(counter("rules.ntp.dropped.packets"), 2LL * 40 * 100);
}

TEST_ON_BOTH_HOOKS(own_traffic, sockets_bound_to_a_bridge)
{
    require_feature(attempt("ip link add br0 type bridge").status == 0, "bridges");
    run("ip address flush wan; ip link set wan master br0; ip link set br0 up;"
        "ip address add " SERVER4 "/26 dev br0; ip address add " SERVER6 "/64 dev br0 nodad;"
        "ip route add default via " GATEWAY4 "; ip route replace default via " GATEWAY6 " dev br0");
    attach_with(mode, "limit all 0/s\n");
    for (int on_bridge = 0; on_bridge <= 1; on_bridge++) {
        if (on_bridge)
            run("xdplimit detach wan; xdplimit attach br0");
        FOR_EACH_FAMILY(f) {
            assert_replies_reach((struct endpoint){HOST_SERVER, f->server, 0, "br0"}, f->remote);
            ASSERT_COUNT(DATAGRAMS(3, .from = f->remote), 0);
        }
    }
}

TEST_ON_BOTH_HOOKS(own_traffic, a_router_with_no_nat)
{
    lab_add_host(HOST_SERVER);
    run("ip -n peer route add " INNER4 " via " SERVER4 "; ip -n peer route add " INNER6
        " via " SERVER6);
    attach_with(mode, "limit all 0/s\n");
    FOR_EACH_FAMILY(f) {
        AUTO_CLOSE const int service = udp_open(ON_INNER(f->inner, SERVICE_PORT));
        AUTO_CLOSE const int stranger =
            udp_connect(ON_PEER(f->remote, 53), ON_INNER(f->inner, SERVICE_PORT));

        assert_replies_reach(ON_INNER(f->inner, 0), f->remote);
        ASSERT_COUNT(count_delivered(stranger, service, 3, 32), 0);
    }
}

/* What the server sends leaves by wan2, and all answers come in by wan. */
TEST_ON_BOTH_HOOKS(own_traffic, replies_on_another_interface)
{
    lab_add_second_link();
    run("ip route add " CLIENT4 " via 198.51.100.66; ip route add " CLIENT6 " via 2001:db8:2::2");
    attach_with(mode, "limit all 0/s\n");
    FOR_EACH_FAMILY(f) {
        const struct connection web = tcp_connect(ON_SERVER(f->server, 0), ON_PEER(f->remote, 443));

        assert_carries(web.server, web.client);
        tcp_close(web);
    }
    ASSERT_COUNT(counter("dropped.packets"), 0);

    run("xdplimit attach wan2");
    FOR_EACH_FAMILY(f) {
        assert_replies_reach(ON_SERVER(f->server, 0), f->remote);
        ASSERT_COUNT(DATAGRAMS(3, .from = f->remote), 0);
    }
}

/* Ports that look like a client's, and source ports that look like a server's. */
TEST_ON_BOTH_HOOKS(own_traffic, strangers_gain_nothing_by_their_ports)
{
    run("xdplimit attach wan --mode %s", mode);
    FOR_EACH_FAMILY(f) {
        apply("");

        const struct connection inbound =
            tcp_connect(ON_PEER(f->remote, 443), ON_SERVER(f->server, 50000));

        apply("limit all 0/s\n");
        assert_carries_nothing(inbound.client, inbound.server);
        ASSERT_COUNT(HANDSHAKES(1, .from = f->remote, .sport = 80, .port = 50001).accepted, 0);
        ASSERT_COUNT(DATAGRAMS(5, .from = f->remote, .sport = 53, .port = 50000), 0);
        ASSERT_COUNT(DATAGRAMS(5, .from = f->remote, .sport = 53, .port = 53), 0);
    }
}

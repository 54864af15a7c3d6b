/* Replies that no socket of this host vouches for. */
#include "harness.h"

#define FILE_SIZE 300000

static void open_lab_with_masquerading(void)
{
    lab_open();
    write_file("/run/nat.nft", "table inet nat {\n"
                               "  chain out {\n"
                               "    type nat hook postrouting priority srcnat\n"
                               "    oifname wan masquerade\n"
                               "  }\n"
                               "}\n");
    require_feature(attempt("nft -f /run/nat.nft").status == 0, "conntrack and NAT");
    lab_add_host(HOST_SERVER);
}

TestSuite(conntrack, .init = open_lab_with_masquerading);

static void assert_replies_reach(struct endpoint local, const char *remote)
{
    const struct connection web = tcp_connect(local, ON_PEER(remote, 443));

    ASSERT_COUNT(tcp_transfer(web.server, web.client, FILE_SIZE, patience_ms()), FILE_SIZE);
    cr_assert(udp_query(local, ON_PEER(remote, 53), false, 100), "to %s", local.address);
    cr_assert(udp_query(local, ON_PEER(remote, 53), false, 4000), "fragments to %s", local.address);
    ASSERT_COUNT(DATAGRAMS(3, .from = remote), 0);
    tcp_close(web);
}

static void assert_all_replies_pass(void)
{
    assert_replies_reach(ON_SERVER(SERVER4, 0), CLIENT4);
    assert_replies_reach(ON_SERVER(SERVER6, 0), CLIENT6);
    assert_replies_reach(ON_INNER(INNER4, 0), CLIENT4);
    assert_replies_reach(ON_INNER(INNER6, 0), CLIENT6);
}

TEST_ON_BOTH_HOOKS(conntrack, unconnected_sockets_and_containers)
{
    attach_with(mode, "limit all 0/s\n");
    assert_all_replies_pass();
    apply("");
    run("xdplimit ban " CLIENT4 " 1h; xdplimit ban " CLIENT6 " 1h");
    assert_all_replies_pass();
}

TEST_ON_BOTH_HOOKS(conntrack, an_answered_stranger_is_still_limited)
{
    attach_with(mode, "limit all 5/h\n");
    cr_assert(udp_query(ON_PEER(CLIENT4, 53), ON_SERVER(SERVER4, 50000), true, 100));
    ASSERT_COUNT(DATAGRAMS(20, .sport = 53, .port = 50000), 4);
}

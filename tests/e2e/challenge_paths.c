/* Challenges arrive wherever they can, nothing depends on that, and none is in another's name. */
#include "examples.h"
#include "harness.h"
#include "lab/clock.h"

#define EVERY_SYN  "limit all 1M/s tcp\nguard syn 0/s\n"
#define README_SSH "limit ssh 10/min connections tcp port 22 ban 1h\n"
#define LOST       "never answered"

#define NEAR4 "198.51.100.193"
#define FAR4  "198.51.100.194"

enum {
    PORT = 80,
    FLOOD = 2000,
};

TestSuite(challenge_paths, .init = open_lab_with_real_wire);

static void connect_from(const char *client, const char *server)
{
    tcp_close(tcp_connect(ON_PEER(client, 0), ON_SERVER(server, PORT)));
}

TEST_ON_BOTH_HOOKS(challenge_paths, a_client_that_drops_resets_gets_its_limit_and_then_a_ban)
{
    eat_challenges();
    attach_with(mode, README_SSH);
    FOR_EACH_FAMILY(f) {
        ASSERT_COUNT(HANDSHAKES(10, .from = f->remote, .port = 22).accepted, 10);
        ASSERT_CONTAINS(run("xdplimit explain %s", f->remote), "0 of 10 left");
        ASSERT_COUNT(HANDSHAKES(1, .from = f->remote, .port = 22).accepted, 0);
    }
    ASSERT_COUNT(json_integer_at(run("xdplimit status --json"), "bans.by_rule"), 2);
}

TEST_ON_BOTH_HOOKS(challenge_paths, status_says_when_they_get_lost)
{
    eat_challenges();
    attach_with(mode, EVERY_SYN);
    ASSERT_LACKS(run("xdplimit status"), LOST);
    connect_from(CLIENT4, SERVER4);
    ASSERT_CONTAINS(run("xdplimit status"), LOST);
    ASSERT_COUNT(json_integer_at(run("xdplimit status --json"), "interfaces.wan.lost_challenges"),
                 1);

    /* The health check has proved itself, and needs no second try. */
    ASSERT_COUNT(HANDSHAKES(5, .from = CLIENT4, .port = PORT).accepted, 5);
    run("ip netns exec peer nft flush ruleset");
    connect_from(OTHER4, SERVER4);
    ASSERT_LACKS(run("xdplimit status"), LOST);
}

/* After one handshake has shown the way, a new client answers. */
static void assert_challenges_find_the_way(const char *mode, const char *server)
{
    attach_with(mode, "limit all 1M/s tcp\n");
    connect_from(CLIENT4, server);
    apply(EVERY_SYN);
    connect_from(OTHER4, server);
    ASSERT_COUNT(counter("challenges"), 1);
    ASSERT_COUNT(counter("answers"), 1);
}

/* Requests come from the station of a balancer, which takes no reply. */
TEST_ON_BOTH_HOOKS(challenge_paths, behind_direct_server_return)
{
    run("ip -n peer link add balancer link wire type macvlan; ip -n peer link set balancer up;"
        "ip -n peer route add " SERVER4 " dev balancer;"
        "ip -n peer neighbour add " SERVER4
        " dev balancer lladdr $(cat /sys/class/net/wan/address);"
        "ip netns exec peer nft 'add table inet balancer;"
        "add chain inet balancer in { type filter hook input priority filter; };"
        "add rule inet balancer in iifname balancer drop'");
    assert_challenges_find_the_way(mode, SERVER4);
}

static void add_vlan(void)
{
    require_feature(attempt("ip link add vlan link wan type vlan id 5").status == 0,
                    "VLAN devices");
    run("ip address add " NEAR4 "/26 dev vlan; ip link set vlan up;"
        "ip route replace default via " FAR4 ";"
        "ip -n peer link add vlan link wire type vlan id 5;"
        "ip -n peer address add " FAR4 "/26 dev vlan; ip -n peer link set vlan up;"
        "ip netns exec peer nft 'add table inet trunk;"
        "add chain inet trunk in { type filter hook input priority filter; };"
        "add rule inet trunk in iifname wire drop'");
}

TEST_ON_BOTH_HOOKS(challenge_paths, under_vlan_offload)
{
    add_vlan();
    assert_challenges_find_the_way(mode, NEAR4);
}

TEST_ON_BOTH_HOOKS(challenge_paths, under_a_vlan_with_no_offload)
{
    add_vlan();
    run("ip netns exec peer ethtool -K wire txvlan off");
    assert_challenges_find_the_way(mode, NEAR4);
}

/* To any station, since `count_tcp_at_peer`. */
static long long tcp_at_peer(void)
{
    return json_integer_at(run("ip netns exec peer nft -j list counter netdev wire tcp_seen"),
                           "nftables.1.counter.packets");
}

static void count_tcp_at_peer(void)
{
    run("ip netns exec peer nft 'table netdev wire { counter tcp_seen {}; chain in { "
        "type filter hook ingress device wire priority 0; ip protocol tcp counter name tcp_seen; "
        "}; }'");
}

static void assert_unanswered(struct frame syn)
{
    forge(10, syn);
    ASSERT_COUNT(tcp_at_peer(), 0);
}

TEST_ON_BOTH_HOOKS(challenge_paths, a_bridge_answers_for_its_guests_and_not_for_neighbours)
{
    const char *guest = "198.51.100.9";

    lab_add_host(HOST_SERVER);
    run("echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6;"
        "ip link add switch type bridge mcast_snooping 0; ip link set switch up;"
        "ip link set wan master switch; ip link set inside master switch;"
        "ip -n inner address add %s/26 dev outside; ip -n inner route replace default "
        "via " GATEWAY4,
        guest);
    attach_with(mode, EVERY_SYN "limit shut 0/s tcp port 23 reject\n");
    count_tcp_at_peer();
    assert_unanswered(SYN_FLOOD(.to_mac = 0x020000007777, .to = "198.51.100.10", .from = ip(OTHER4),
                                .port = PORT));
    assert_unanswered(
        SYN_FLOOD(.to_mac = 0x020000007777, .to = "198.51.100.10", .from = ip(OTHER4), .port = 23));
    tcp_close(tcp_connect(ON_PEER(CLIENT4, 0), ON_INNER(guest, PORT)));
    cr_assert_gt(tcp_at_peer(), 0);
    ASSERT_COUNT(counter("challenges"), 1);
    ASSERT_COUNT(counter("answers"), 1);
}

TEST_ON_BOTH_HOOKS(challenge_paths, what_linux_ignores_gets_none)
{
    static const char *const pairs[][2] = {
        {"127.0.0.1", SERVER4}, {SECOND4, SERVER4},         {"198.51.100.63", SERVER4},
        {CLIENT4, "127.0.0.1"}, {CLIENT4, "198.51.100.63"}, {"::1", SERVER6},
        {SECOND6, SERVER6},     {CLIENT6, "::1"},
    };

    lab_add_second_link();
    attach_with(mode, EVERY_SYN);
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
        forge(1, SYN_FLOOD(.from = ip(pairs[i][0]), .to_address = ip(pairs[i][1]), .port = PORT));
    ASSERT_COUNT(counter("challenges"), 0);
    forge(1, SYN_FLOOD(.from = ip(CLIENT4), .port = PORT));
    ASSERT_COUNT(counter("challenges"), 1);
}

TEST_ON_BOTH_HOOKS(challenge_paths, a_forger_does_not_lock_a_visitor_out_of_the_web_example)
{
    forge_through_gateway();
    /* The visitor's firewall lets in only what belongs to its own attempts. */
    run("ip netns exec peer nft 'add table inet wall;"
        "add chain inet wall in { type filter hook input priority filter; };"
        "add rule inet wall in tcp dport < 32768 drop'");
    attach_with(mode, web_conf);

    AUTO_CLOSE __attribute__((unused)) const int listener = tcp_listen(ON_SERVER(SERVER4, PORT));

    forge(FLOOD, SYN_FLOOD(.from = ip(CLIENT4), .port = PORT));
    for (unsigned visit = 0; visit < 3; visit++) {
        AUTO_CLOSE const int visitor = tcp_dial(ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, PORT));
        struct tcp_info info = {.tcpi_state = TCP_SYN_SENT};

        /* At worst, its first retransmission is challenged, and its second gets in. */
        while (info.tcpi_state == TCP_SYN_SENT && info.tcpi_total_retrans <= 2) {
            forge(FLOOD / 100, SYN_FLOOD(.from = ip(CLIENT4), .port = PORT));
            clock_nap_ms(10);
            MUST(getsockopt(visitor, SOL_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) == 0);
        }
        ASSERT_COUNT(info.tcpi_state, TCP_ESTABLISHED);
    }
}

/* What keeps a host on its network, with every source banned, and under a flood of its like. */
#include "harness.h"
#include "lab/flooder.h"

enum {
    FLOOD_SOURCES = 1024,
    GUARD_RATE = 20, /* an hour, so that a total which a flood has spent stays spent */
    TOTAL = 4 * GUARD_RATE,
    NARROW_MTU = 1300,
};

LAB_SUITE(control_traffic);

static void ban_all(void)
{
    run("xdplimit ban 0.0.0.0/0 1h --force; xdplimit ban ::/0 1h --force");
}

static void assert_found_after_forgetting(const char *host, const char *interface)
{
    run("ip -n %s neighbour flush dev %s nud all", host, interface);
    FOR_EACH_FAMILY(f)
        tcp_close(tcp_connect(ON_SERVER(f->server, 0), ON_PEER(f->remote, 443)));
}

TEST_ON_BOTH_HOOKS(control_traffic, neighbours_and_dhcp)
{
    attach_with(mode, "limit all 0/s\n");
    ban_all();
    ASSERT_COUNT(DATAGRAMS(3, .from = GATEWAY4, .sport = 67, .port = 68), 3);
    ASSERT_COUNT(DATAGRAMS(3, .from = "fe80::2", .to = "fe80::1", .sport = 547, .port = 546), 3);
    ASSERT_COUNT(DATAGRAMS(3, .from = GATEWAY4, .sport = 67), 0);
    assert_found_after_forgetting("peer", "wire");
    assert_found_after_forgetting("server", "wan");
}

static void narrow_the_path(void)
{
    run("for to in " INNER4 " " INNER6 "; do ip -n peer route add $to dev inside mtu lock %d; done",
        NARROW_MTU);
}

static void assert_finds_mtu(int from, int to)
{
    struct tcp_info info;
    socklen_t size = sizeof(info);

    assert_carries(from, to);
    MUST(getsockopt(from, SOL_TCP, TCP_INFO, &info, &size) == 0);
    ASSERT_COUNT(info.tcpi_pmtu, NARROW_MTU);
}

TEST_ON_BOTH_HOOKS(control_traffic, path_mtu_discovery)
{
    lab_add_host(HOST_PEER);
    narrow_the_path();
    attach_with(mode, "limit all 0/s\n");
    ban_all();
    FOR_EACH_FAMILY(f) {
        const struct connection upload =
            tcp_connect(ON_SERVER(f->server, 0), ON_INNER(f->inner, 443));

        assert_finds_mtu(upload.client, upload.server);
    }
}

static void flood(struct frame (*frame_of)(uint32_t source))
{
    const struct sender wire = sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST));

    for (uint32_t source = 0; source < FLOOD_SOURCES; source++) {
        MUST(sender_send(&wire, frame_of(source)));
        if (source % MOST_BATCH == MOST_BATCH - 1)
            lab_settle(LINK_FIRST);
    }
    close(wire.fd);
}

static struct frame dhcp_reply(uint32_t source)
{
    return UDP(nth_source(XL_IPV4, source), 68, .source_port = 67, .payload_size = 300);
}

/* "Too big", for a connection that there is not. */
static struct frame forged_error(uint32_t source)
{
    static struct wire quoted;
    const struct family *f = &lab_families[source % 2];
    const struct prefix router = nth_source(ip(f->server).family, source);

    frame_build(&TCP(ip(f->server), 443, .to = f->inner, .source_port = 9), false, &quoted);
    return ICMP(router, router.family == XL_IPV4 ? 3 : 2,
                .icmp_code = router.family == XL_IPV4 ? 4 : 0, .payload = quoted.bytes,
                .payload_size = quoted.size);
}

static struct frame neighbour_solicitation(uint32_t source)
{
    return ICMP(ip(text("fe80::1:%x", source)), 135, .hop_limit = 255, .payload_size = 16);
}

static void attach_with_slow_guard(const char *mode)
{
    attach_with(mode, text("limit all 1M/s\nguard control %d/h\n", GUARD_RATE));
}

static void flood_from_afar(void)
{
    AUTO_CLOSE const int dhcp_client = udp_open(ON_SERVER(SERVER4, 68));

    flood(dhcp_reply);
    ASSERT_COUNT(udp_drain(dhcp_client), TOTAL);
    flood(forged_error);
    ASSERT_COUNT(counter("reasons.control.packets"), 2 * FLOOD_SOURCES - TOTAL);
}

static void flood_from_the_link(void)
{
    const long long before = counter("reasons.control.packets");

    flood(neighbour_solicitation);
    ASSERT_BETWEEN(counter("reasons.control.packets") - before, FLOOD_SOURCES - TOTAL,
                   FLOOD_SOURCES);
}

TEST_ON_BOTH_HOOKS(control_traffic, a_flood_costs_no_neighbour)
{
    attach_with_slow_guard(mode);
    flood_from_afar();
    assert_found_after_forgetting("peer", "wire");
    flood_from_the_link();
    assert_found_after_forgetting("server", "wan");
}

TEST_ON_BOTH_HOOKS(control_traffic, a_flood_costs_no_lease)
{
    static const char transaction[] = "\1\1\6\0\x12\x34\x56\x78";

    attach_with_slow_guard(mode);
    flood_from_afar();

    AUTO_CLOSE const int client = udp_connect(ON_SERVER(SERVER4, 68), ON_PEER(GATEWAY4, 67));
    const struct sender wire = sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST));
    const struct frame answer = UDP(ip(OTHER4), 68, .source_port = 67, .payload = transaction,
                                    .payload_size = sizeof(transaction));
    AUTO_CLOSE const int listening = udp_open(ON_SERVER(SERVER4, 68));

    /* The answer comes from an address that was not asked, as to a broadcast. */
    for (unsigned asked = 0; asked <= 1; asked++) {
        if (asked)
            MUST(write(client, transaction, sizeof(transaction)) > 0);
        MUST(sender_send(&wire, answer));
        lab_settle(LINK_FIRST);
        ASSERT_COUNT(udp_drain(listening), asked);
    }
}

/* Whichever side has opened the connection. */
static void assert_mtu_found_after_flood(const char *mode, bool inbound)
{
    struct connection open[ARRAY_SIZE(lab_families)];

    lab_add_host(HOST_PEER);
    attach_with_slow_guard(mode);
    FOR_EACH_FAMILY(f) {
        const struct endpoint near = ON_SERVER(f->server, 443), far = ON_INNER(f->inner, 50000);

        open[f - lab_families] = inbound ? tcp_connect(far, near) : tcp_connect(near, far);
    }
    flood_from_afar();
    flood_from_the_link();
    narrow_the_path();
    for (const struct connection *c = open; c < open + ARRAY_SIZE(open); c++)
        assert_finds_mtu(inbound ? c->server : c->client, inbound ? c->client : c->server);
}

TEST_ON_BOTH_HOOKS(control_traffic, a_flood_costs_no_path_mtu_to_a_server)
{
    assert_mtu_found_after_flood(mode, false);
}

TEST_ON_BOTH_HOOKS(control_traffic, a_flood_costs_no_path_mtu_to_a_client)
{
    assert_mtu_found_after_flood(mode, true);
}

/* Connections that the host tracks and translates, as for containers. */
#include "harness.h"

static void open_lab_with_masquerading(void)
{
    lab_open();
    masquerade();
    lab_add_host(HOST_SERVER);
}

TestSuite(conntrack, .init = open_lab_with_masquerading);

static void assert_all_replies_pass(void)
{
    FOR_EACH_FAMILY(f) {
        assert_replies_reach(ON_SERVER(f->server, 0), f->remote);
        assert_replies_reach(ON_INNER(f->inner, 0), f->remote);
        ASSERT_COUNT(DATAGRAMS(3, .from = f->remote), 0);
    }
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

static void use_a_zone(void)
{
    for (int hook = 0; hook < 2; hook++)
        run("nft 'add chain inet nat %1$s { type filter hook %1$s priority raw; };"
            "add rule inet nat %1$s ct zone set 7'",
            hook ? "output" : "prerouting");
}

TEST_ON_BOTH_HOOKS(conntrack, replies_in_a_zone)
{
    use_a_zone();
    attach_with(mode, "limit all 0/s\n");
    assert_all_replies_pass();
}

static struct connection connect_to_published_port(const struct family *f)
{
    return tcp_join(tcp_listen(ON_INNER(f->inner, CONTAINER_PORT)), ON_PEER(f->remote, 443),
                    ON_SERVER(f->server, 50000));
}

TEST_ON_BOTH_HOOKS(conntrack, clients_of_a_published_port_are_limited)
{
    publish_port(50000, INNER4, INNER6);
    run("xdplimit attach wan --mode %s", mode);
    FOR_EACH_FAMILY(f) {
        const struct connection inbound = connect_to_published_port(f);

        assert_carries(inbound.server, inbound.client);
        run("xdplimit ban %s 1h", f->remote);
        assert_carries_nothing(inbound.client, inbound.server);
    }
}

struct older_flows {
    struct connection outbound;
    struct connection inbound;
    int asking; /* a container's query, which has had one answer */
    int answering;
    int serving; /* a server that connects its socket, on a port like a client's */
    int stranger;
};

static struct older_flows open_flows(const struct family *f)
{
    const struct older_flows flows = {
        .outbound = tcp_connect(ON_INNER(f->inner, 0), ON_PEER(f->remote, 80)),
        .inbound = connect_to_published_port(f),
        .asking = udp_connect(ON_INNER(f->inner, 4500), ON_PEER(f->remote, 4500)),
        .answering = udp_connect(ON_PEER(f->remote, 4500), ON_SERVER(f->server, 4500)),
        .serving = udp_connect(ON_SERVER(f->server, 50000), ON_PEER(f->remote, 53)),
        .stranger = udp_connect(ON_PEER(f->remote, 53), ON_SERVER(f->server, 50000)),
    };

    ASSERT_COUNT(count_delivered(flows.asking, flows.answering, 1, 32), 1);
    ASSERT_COUNT(count_delivered(flows.answering, flows.asking, 1, 32), 1);
    ASSERT_COUNT(count_delivered(flows.stranger, flows.serving, 1, 32), 1);
    ASSERT_COUNT(count_delivered(flows.serving, flows.stranger, 1, 32), 1);
    return flows;
}

static void assert_older_flows_are_told_apart(const char *mode)
{
    /* An emulated machine may take longer to attach than conntrack keeps UDP. */
    write_file("/proc/sys/net/netfilter/nf_conntrack_udp_timeout", "600");
    publish_port(50000, INNER4, INNER6);

    const struct older_flows older[] = {open_flows(&lab_families[0]), open_flows(&lab_families[1])};

    attach_with(mode, "limit all 0/s\n");
    for (const struct older_flows *flows = older; flows < older + ARRAY_SIZE(older); flows++) {
        assert_carries(flows->outbound.server, flows->outbound.client);
        ASSERT_COUNT(count_delivered(flows->answering, flows->asking, 5, 32), 5);

        /* Not even if this side is the first to send. */
        MUST(write(flows->inbound.server, "", 1) == 1);
        assert_carries_nothing(flows->inbound.client, flows->inbound.server);
        udp_send(flows->serving, 32);
        ASSERT_COUNT(count_delivered(flows->stranger, flows->serving, 5, 32), 0);
    }
}

TEST_ON_BOTH_HOOKS(conntrack, flows_older_than_the_limiter)
{
    assert_older_flows_are_told_apart(mode);
}

TEST_ON_BOTH_HOOKS(conntrack, older_flows_in_a_zone)
{
    use_a_zone();
    assert_older_flows_are_told_apart(mode);
}

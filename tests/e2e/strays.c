/* With no allowance for strays at all, open connections lose nothing and floods get nowhere. */
#include <poll.h>
#include <sys/socket.h>

#include "harness.h"

#define PORT 443

enum {
    FAMILIES = ARRAY_SIZE(lab_families),
    /* Past what the limiter looks up among the sockets at once. */
    FLOOD = 400,
};

enum place {
    LOCAL,
    PUBLISHED,
    FORWARDED,
};

/* One that the peer has opened, and one that this side has. */
struct pair {
    struct connection inbound;
    struct connection outbound;
};

LAB_SUITE(strays);

/* With conntrack, so not for the machines that lack it. */
TestSuite(tracked_strays, .init = lab_open);

static void forbid_strays(const char *mode)
{
    attach_with(mode, "limit all 10M/s tcp\nguard strays 0/s\n");
}

static const char *public_address(const struct family *f, enum place place)
{
    return place == FORWARDED ? f->inner : f->server;
}

static struct pair open_pair(const struct family *f, enum place place, uint16_t remote_port)
{
    struct endpoint near = place == LOCAL ? ON_SERVER(f->server, PORT) : ON_INNER(f->inner, PORT);

    if (place == PUBLISHED)
        near.port = CONTAINER_PORT;

    const struct connection inbound = tcp_join(tcp_listen(near), ON_PEER(f->remote, 0),
                                               ON_SERVER(public_address(f, place), PORT));

    close(inbound.listener);
    near.port = 0;
    return (struct pair){inbound, tcp_connect(near, ON_PEER(f->remote, remote_port))};
}

static void assert_ends(int closer, int other)
{
    char byte;

    MUST(shutdown(closer, SHUT_WR) == 0);
    ASSERT_COUNT(poll(&(struct pollfd){.fd = other, .events = POLLIN}, 1, patience_ms()), 1);
    ASSERT_COUNT(recv(other, &byte, 1, 0), 0);
}

/* The peer speaks first, so that nothing from this side shows the way. */
static void assert_works_to_its_end(int far, int near)
{
    assert_carries(far, near);
    assert_carries(near, far);
    assert_ends(far, near);
    assert_ends(near, far);
}

static void assert_pair_works(struct pair pair)
{
    assert_works_to_its_end(pair.inbound.client, pair.inbound.server);
    assert_works_to_its_end(pair.outbound.server, pair.outbound.client);
    lab_settle(LINK_FIRST);
}

/* Attaches between two sets of connections, and floods before either has carried anything. */
static void assert_only_floods_are_dropped(const char *mode, enum place place, bool has_older)
{
    struct pair older[FAMILIES], newer[FAMILIES];

    for (size_t i = 0; has_older && i < FAMILIES; i++)
        older[i] = open_pair(&lab_families[i], place, 80);
    forbid_strays(mode);
    for (size_t i = 0; i < FAMILIES; i++)
        newer[i] = open_pair(&lab_families[i], place, 81);

    const long long before = packets_received(HOST_SERVER);

    FOR_EACH_FAMILY(f) {
        const struct prefix to = ip(public_address(f, place));

        forge(FLOOD, ACK_FLOOD(.to_address = to, .port = PORT));
        forge(FLOOD, RST_FLOOD(.to_address = to, .port = PORT));
        forge(FLOOD, SYN_ACK_FLOOD(.to_address = to, .port = PORT));
    }
    ASSERT_COUNT(packets_received(HOST_SERVER), before);
    for (size_t i = 0; i < FAMILIES; i++) {
        if (has_older)
            assert_pair_works(older[i]);
        assert_pair_works(newer[i]);
    }
    ASSERT_COUNT(counter("reasons.strays.packets"), 3LL * FAMILIES * FLOOD);
}

TEST_ON_BOTH_HOOKS(strays, local_connections)
{
    assert_only_floods_are_dropped(mode, LOCAL, true);
}

TEST_ON_BOTH_HOOKS(strays, local_connections_that_leave_by_another_interface)
{
    leave_by_second_link();
    assert_only_floods_are_dropped(mode, LOCAL, true);
}

TEST_ON_BOTH_HOOKS(strays, forwarded_connections)
{
    add_routed_guest();
    assert_only_floods_are_dropped(mode, FORWARDED, false);
}

TEST_ON_BOTH_HOOKS(tracked_strays, forwarded_connections)
{
    add_routed_guest();
    masquerade();
    assert_only_floods_are_dropped(mode, FORWARDED, true);
}

TEST_ON_BOTH_HOOKS(tracked_strays, connections_behind_nat)
{
    lab_add_host(HOST_SERVER);
    masquerade();
    publish_port(PORT, INNER4, INNER6);
    assert_only_floods_are_dropped(mode, PUBLISHED, true);
}

TEST_ON_BOTH_HOOKS(tracked_strays, a_syn_to_a_firewalled_port_opens_no_way_for_acks)
{
    run("nft 'add table inet wall; add chain inet wall in { type filter hook input priority "
        "filter; };"
        "add rule inet wall in tcp dport %u drop'",
        PORT);
    forbid_strays(mode);
    FOR_EACH_FAMILY(f) {
        const long long before = packets_received(HOST_SERVER);

        forge(1, SYN_FLOOD(.from = ip(f->remote), .source_port = CLIENT_PORT, .port = PORT));
        forge(FLOOD, ACK_FLOOD(.from = ip(f->remote), .source_port = CLIENT_PORT, .port = PORT));
        ASSERT_COUNT(packets_received(HOST_SERVER) - before, 1);
    }
}

/* Each ACK goes on where the last packet ended, which is all that a one-way router can ask. */
TEST_ON_BOTH_HOOKS(tracked_strays, an_address_that_came_later_is_no_one_way_path)
{
    static const char *const later[] = {"198.51.100.9", "2001:db8:1::9"};
    const struct sender sender = sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST));

    run("nft 'add table inet wall; add chain inet wall in { type filter hook input priority "
        "filter; };"
        "add rule inet wall in drop'");
    forbid_strays(mode);
    for (size_t i = 0; i < 2UL * FAMILIES; i++) {
        const struct prefix from = ip(lab_families[i % FAMILIES].remote);
        const char *to = later[i % FAMILIES];

        if (i == FAMILIES)
            add_routed_guest();
        run("ip address replace %s dev lo", to);
        MUST(sender_send(&sender, SYN(from, PORT, .to_address = ip(to), .sequence = 7)));
        MUST(sender_send(&sender, TCP(from, PORT, .to_address = ip(to), .sequence = 8)));
        lab_settle(LINK_FIRST);
        ASSERT_COUNT(counter("reasons.strays.packets"), i + 1);
    }
}

/* The third SYN draws a bare ACK from the half-open socket. */
TEST_ON_BOTH_HOOKS(strays, blind_syns_open_no_way_for_acks)
{
    AUTO_CLOSE __attribute__((unused)) const int first = tcp_listen(ON_SERVER(SERVER4, PORT));
    AUTO_CLOSE __attribute__((unused)) const int second = tcp_listen(ON_SERVER(SERVER4, 80));
    const struct sender sender = sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST));
    const struct prefix forged = ip("192.0.2.99");

    forbid_strays(mode);
    MUST(sender_send(&sender, SYN(forged, PORT, .sequence = 7)));
    MUST(sender_send(&sender, SYN(forged, 80, .sequence = 7)));
    MUST(sender_send(&sender, SYN(forged, PORT, .sequence = 1 << 30)));
    forge(FLOOD, ACK_FLOOD(.from = forged, .source_port = CLIENT_PORT, .port = PORT));
    ASSERT_COUNT(counter("reasons.strays.packets"), FLOOD);
}

/* What a peer has opened never passes for a reply, whatever the server does with its sockets. */
#include "harness.h"

LAB_SUITE(inbound);

/* iperf3's, and one like a client's. */
static const uint16_t ports[] = {5201, 50000};

/* The server answers each datagram that it gets, and speaks unasked too. */
static unsigned count_in_conversation(int client, int server, unsigned count)
{
    unsigned delivered = 0;

    for (unsigned i = 0; i < count; i++) {
        udp_send(server, 32);
        delivered += count_delivered(client, server, 1, 32);
    }
    return delivered;
}

TEST_ON_BOTH_HOOKS(inbound, a_udp_server_that_connects_its_socket)
{
    attach_with(mode, "limit one 10/h udp port 5201\nlimit other 10/h udp port 50000\n");
    FOR_EACH_FAMILY(f) {
        int clients[ARRAY_SIZE(ports)], servers[ARRAY_SIZE(ports)];

        for (size_t i = 0; i < ARRAY_SIZE(ports); i++) {
            const struct endpoint far = ON_PEER(f->remote, 53),
                                  near = ON_SERVER(f->server, ports[i]);

            ASSERT_COUNT(DATAGRAMS(1, .from = f->remote, .sport = 53, .port = ports[i]), 1);
            clients[i] = udp_connect(far, near);
            servers[i] = udp_connect(near, far);
            ASSERT_COUNT(count_in_conversation(clients[i], servers[i], 4), 4);
        }
        run("xdplimit ban %s 1h", f->remote);
        for (size_t i = 0; i < ARRAY_SIZE(ports); i++)
            ASSERT_COUNT(count_in_conversation(clients[i], servers[i], 20), 0);
        run("xdplimit unban %s", f->remote);
        for (size_t i = 0; i < ARRAY_SIZE(ports); i++)
            ASSERT_BETWEEN(count_in_conversation(clients[i], servers[i], 100), 5, 10);
    }
}

TEST_ON_BOTH_HOOKS(inbound, a_tcp_server_that_closes_its_listener)
{
    run("xdplimit attach wan --mode %s", mode);
    FOR_EACH_FAMILY(f) {
        for (size_t i = 0; i < ARRAY_SIZE(ports); i++) {
            apply("");

            const struct connection upload =
                tcp_connect(ON_PEER(f->remote, 443), ON_SERVER(f->server, ports[i]));

            close(upload.listener);
            assert_carries(upload.server, upload.client);
            apply(text("limit upload 20kB/h tcp port %u\n", ports[i]));
            /* The packet that crosses the limit passes whole, and may be a merged one. */
            ASSERT_BETWEEN(tcp_transfer(upload.client, upload.server, 1000000, scaled(300, 2000)),
                           1, 20000 + 65536);
        }
    }
}

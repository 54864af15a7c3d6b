/* The host's sockets that were open before `attach`, with no conntrack to ask. */
#include <sys/socket.h>
#include <sys/wait.h>

#include "harness.h"

LAB_SUITE(older_flows);

static const struct {
    const char *socket; /* the server's address as its socket has it */
    const char *remote; /* and the peer's, likewise */
} versions[] = {{SERVER4, CLIENT4}, {SERVER6, CLIENT6}, {"::ffff:" SERVER4, "::ffff:" OTHER4}};

enum {
    VERSIONS = ARRAY_SIZE(versions)
};

static struct connection open_outbound(size_t version, uint16_t port)
{
    return tcp_connect(ON_SERVER(versions[version].socket, port),
                       ON_PEER(versions[version].remote, 443));
}

static struct connection open_inbound(size_t version, uint16_t port, bool keeps_listening)
{
    const struct connection connection = tcp_connect(ON_PEER(versions[version].remote, 80),
                                                     ON_SERVER(versions[version].socket, port));

    if (!keeps_listening)
        close(connection.listener);
    return connection;
}

static void discard_input(int fd)
{
    while (recv(fd, NULL, 1 << 20, MSG_TRUNC) > 0)
        continue;
}

static void assert_is_no_reply(struct connection inbound)
{
    lab_settle(LINK_FIRST);
    discard_input(inbound.server);
    (void)!write(inbound.server, "", 1);
    assert_carries_nothing(inbound.client, inbound.server);
}

/* The ports mislead: this side calls from a low one, and is called on a high one. */
TEST_ON_BOTH_HOOKS(older_flows, idle_tcp)
{
    struct connection outbound[VERSIONS], inbound[VERSIONS];

    for (size_t i = 0; i < VERSIONS; i++) {
        outbound[i] = open_outbound(i, 900);
        inbound[i] = open_inbound(i, 61000, false);
        if (i) {
            assert_carries(outbound[i].client, outbound[i].server);
            assert_carries(inbound[i].server, inbound[i].client);
        }
    }
    attach_with(mode, "limit all 0/s\n");
    for (size_t i = 0; i < VERSIONS; i++)
        assert_carries(outbound[i].server, outbound[i].client);
    for (size_t i = 0; i < VERSIONS; i++)
        assert_is_no_reply(inbound[i]);
}

static void chatter(struct connection connection)
{
    static const char bytes[2000];

    (void)!write(connection.client, bytes, sizeof(bytes));
    (void)!write(connection.server, bytes, sizeof(bytes));
    discard_input(connection.client);
    discard_input(connection.server);
}

static bool is_running(struct process process)
{
    siginfo_t end = {0};

    MUST(waitid(P_PID, (id_t)process.pid, &end, WEXITED | WNOHANG | WNOWAIT) == 0);
    return !end.si_pid;
}

static struct process start_attaching(const char *mode, const char *policy)
{
    write_file(POLICY_FILE, policy);
    return process_start(text("xdplimit attach wan --mode %s --policy " POLICY_FILE, mode), false);
}

TEST_ON_BOTH_HOOKS(older_flows, busy_tcp)
{
    struct connection outbound[VERSIONS], listened[VERSIONS], unlistened[VERSIONS];

    for (size_t i = 0; i < VERSIONS; i++) {
        outbound[i] = open_outbound(i, 0);
        listened[i] = open_inbound(i, 61000 + i, true);
        unlistened[i] = open_inbound(i, 8080, false);
    }

    const struct process attach =
        start_attaching(mode, "limit downloads 0/s tcp sport 443\nlimit rest 0/s\n");

    while (is_running(attach)) {
        for (size_t i = 0; i < VERSIONS; i++) {
            chatter(outbound[i]);
            chatter(listened[i]);
            chatter(unlistened[i]);
        }
        usleep(scaled(100, 10000));
    }
    ASSERT_COUNT(process_finish(attach).status, 0);
    for (size_t i = 0; i < VERSIONS; i++) {
        assert_carries(outbound[i].server, outbound[i].client);
        assert_is_no_reply(listened[i]);
        assert_is_no_reply(unlistened[i]);
    }
    ASSERT_COUNT(counter("rules.downloads.dropped.packets"), 0);
}

/* The flood to the server's connected socket is under way, as when the limiter is called for. */
TEST_ON_BOTH_HOOKS(older_flows, udp)
{
    int asking[VERSIONS], answering[VERSIONS], serving[VERSIONS], flooding[VERSIONS];

    for (size_t i = 0; i < VERSIONS; i++) {
        const char *near = versions[i].socket, *far = versions[i].remote;

        asking[i] = udp_connect(ON_SERVER(near, 50000), ON_PEER(far, 53));
        answering[i] = udp_connect(ON_PEER(far, 53), ON_SERVER(near, 50000));
        serving[i] = udp_connect(ON_SERVER(near, 5201), ON_PEER(far, 40000));
        flooding[i] = udp_connect(ON_PEER(far, 40000), ON_SERVER(near, 5201));
        udp_send(asking[i], 32);
    }

    const struct process attach = start_attaching(mode, "limit all 0/s\n");

    for (size_t i = 0; is_running(attach); i = (i + 1) % VERSIONS) {
        udp_send(serving[i], 32);
        udp_send(flooding[i], 32);
        usleep(scaled(1000, 10000));
    }
    ASSERT_COUNT(process_finish(attach).status, 0);
    lab_settle(LINK_FIRST);
    for (size_t i = 0; i < VERSIONS; i++) {
        ASSERT_COUNT(count_delivered(answering[i], asking[i], 5, 32), 5);
        udp_drain(serving[i]);
        udp_send(serving[i], 32);
        ASSERT_COUNT(count_delivered(flooding[i], serving[i], 5, 32), 0);
    }
}

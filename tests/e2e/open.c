/* Rules on open connections, with real sockets: on this host, in a container and in a guest. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

#include "harness.h"
#include "harness/await.h"

TestSuite(open, .init = open_lab_with_real_wire);

enum {
    PORT = 443,
    CAP = 4,
};

#define POLICY "limit cap 4 open tcp port 443 reject\n"

/* A listener, and the address at which the peer reaches it. */
struct service {
    int listener;
    struct endpoint front;
    const char *client;
};

static struct connection join(struct service service)
{
    return tcp_join(service.listener, ON_PEER(service.client, 0), service.front);
}

static bool is_readable(int fd, int patience_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, patience_ms) == 1;
}

static void assert_is_full(struct service service)
{
    AUTO_CLOSE const int fd = tcp_dial(ON_PEER(service.client, 0), service.front);

    cr_assert(is_readable(fd, patience_ms()), "one more connection is not refused");
    cr_assert(!is_readable(service.listener, 0));
}

static long long open_count_of(const char *client)
{
    return json_integer_at(run("xdplimit explain %s --json", client), "rules.cap.open");
}

static void abort_socket(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(fd);
}

/* In repair mode, a socket goes with no word to its peer. */
static void vanish(int fd)
{
    cr_assert(!setsockopt(fd, IPPROTO_TCP, TCP_REPAIR, &(int){1}, sizeof(int)));
    close(fd);
}

enum ending {
    CLIENT_CLOSES,
    SERVER_CLOSES,
    CLIENT_RESETS,
    SERVER_RESETS,
    ENDINGS,
};

static void end_by(struct connection connection, enum ending ending)
{
    const bool by_client = ending == CLIENT_CLOSES || ending == CLIENT_RESETS;
    const int first = by_client ? connection.client : connection.server;
    const int second = by_client ? connection.server : connection.client;

    if (ending >= CLIENT_RESETS)
        abort_socket(first);
    else
        close(first);
    cr_assert(is_readable(second, patience_ms()));
    close(second);
}

/* Two of the connections are older than the limiter. */
static void hold_to_the_cap(const char *mode, const struct service services[2])
{
    struct connection held[2][CAP];

    for (size_t i = 0; i < 2; i++)
        held[i][0] = join(services[i]), held[i][1] = join(services[i]);
    attach_with(mode, POLICY);
    for (size_t i = 0; i < 2; i++) {
        ASSERT_COUNT(open_count_of(services[i].client), 2);
        held[i][2] = join(services[i]), held[i][3] = join(services[i]);
        assert_is_full(services[i]);
        for (unsigned turn = 0; turn < 2 * ENDINGS; turn++) {
            struct connection *connection = &held[i][turn % CAP];

            assert_carries(connection->server, connection->client);
            end_by(*connection, (turn + turn / CAP) % ENDINGS);
            lab_settle(LINK_FIRST);
            *connection = join(services[i]);
            assert_is_full(services[i]);
        }
        for (unsigned turn = 0; turn < CAP; turn++)
            end_by(held[i][turn], turn);
        ASSERT_COUNT(open_count_of(services[i].client), 0);
    }
}

static struct service local_service(const struct family *family)
{
    const struct endpoint front = ON_SERVER(family->server, PORT);

    return (struct service){tcp_listen(front), front, family->remote};
}

TEST_ON_BOTH_HOOKS(open, local)
{
    hold_to_the_cap(
        mode, (struct service[]){local_service(&lab_families[0]), local_service(&lab_families[1])});
}

TEST_ON_BOTH_HOOKS(open, published_by_a_container)
{
    lab_add_host(HOST_SERVER);
    masquerade();
    publish_port(PORT, INNER4, INNER6);
    hold_to_the_cap(mode, (struct service[]){{tcp_listen(ON_INNER(INNER4, CONTAINER_PORT)),
                                              ON_SERVER(SERVER4, PORT), CLIENT4},
                                             {tcp_listen(ON_INNER(INNER6, CONTAINER_PORT)),
                                              ON_SERVER(SERVER6, PORT), CLIENT6}});
}

TEST_ON_BOTH_HOOKS(open, forwarded)
{
    add_routed_guest();
    masquerade();
    hold_to_the_cap(
        mode,
        (struct service[]){{tcp_listen(ON_INNER(INNER4, PORT)), ON_INNER(INNER4, PORT), CLIENT4},
                           {tcp_listen(ON_INNER(INNER6, PORT)), ON_INNER(INNER6, PORT), CLIENT6}});
}

static uint16_t port_of(int fd)
{
    struct sockaddr_in address = {0};

    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
    return ntohs(address.sin_port);
}

Test(open, only_the_socket_ends_a_local_connection)
{
    const struct service service = local_service(&lab_families[0]);
    struct connection held[CAP];

    attach_with("native", POLICY);
    for (size_t i = 0; i < CAP; i++) {
        held[i] = join(service);
        forge(100, RST_FLOOD(.from = ip(CLIENT4), .to = SERVER4, .port = PORT,
                             .source_port = port_of(held[i].client)));
    }
    assert_is_full(service);
    for (size_t i = 0; i < CAP; i++)
        vanish(held[i].client);
    assert_is_full(service);
    for (size_t i = 0; i < CAP; i++)
        vanish(held[i].server);
    await_success("xdplimit explain " CLIENT4 " | grep -q 'has 0 of 4 open'");
    join(service);
}

/* The link is slow, so all SYNs come before any handshake completes. */
Test(open, a_burst_gets_exactly_its_places)
{
    const struct service service = local_service(&lab_families[0]);
    unsigned accepted = 0;

    attach_with("native", "limit cap 50 open tcp port 443\n");
    run("ip netns exec peer tc qdisc add dev wire root tbf rate 1mbit burst 1600 limit 100k");
    for (unsigned i = 0; i < 200; i++)
        tcp_dial(ON_PEER(CLIENT4, 0), service.front);
    while (is_readable(service.listener, accepted < 50 ? 30000 : 1200))
        accepted += accept(service.listener, NULL, NULL) >= 0;
    ASSERT_COUNT(accepted, 50);
}

struct contender {
    unsigned cpu;
    struct service service;
    pthread_t thread;
};

static unsigned holders, most_holders;

/* Returns -1 if the connection has not got in. An earlier try may have, too late. */
static int accept_from(int listener, int client)
{
    while (is_readable(listener, 1)) {
        struct sockaddr_in peer = {0};
        const int server = accept(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof(peer)});

        if (ntohs(peer.sin_port) == port_of(client) && !is_readable(server, 0))
            return server;
        close(server);
    }
    return -1;
}

static void *contend(void *argument)
{
    const struct contender *contender = argument;

    pin_to_cpu(contender->cpu);
    for (unsigned wins = 0; wins < scaled(2000, 50);) {
        const int client = tcp_dial(ON_PEER(CLIENT4, 0), contender->service.front);
        const int server = accept_from(contender->service.listener, client);

        if (server < 0) {
            abort_socket(client);
            continue;
        }
        __atomic_fetch_or(&most_holders, __atomic_add_fetch(&holders, 1, __ATOMIC_SEQ_CST),
                          __ATOMIC_SEQ_CST);
        is_readable(server, wins % 16 == 0);
        __atomic_sub_fetch(&holders, 1, __ATOMIC_SEQ_CST);
        end_by((struct connection){.client = client, .server = server}, wins++ % ENDINGS);
    }
    return NULL;
}

Test(open, two_cpus_never_share_one_place)
{
    struct contender contenders[2];

    attach_with("tc", "limit cap 1 open tcp port 443,444\n");
    for (unsigned cpu = 0; cpu < 2; cpu++) {
        const struct endpoint front = ON_SERVER(SERVER4, PORT + cpu);

        contenders[cpu] = (struct contender){cpu, .service = {tcp_listen(front), front, CLIENT4}};
        cr_assert(!pthread_create(&contenders[cpu].thread, NULL, contend, &contenders[cpu]));
    }
    for (unsigned cpu = 0; cpu < 2; cpu++)
        pthread_join(contenders[cpu].thread, NULL);
    ASSERT_COUNT(most_holders, 1);
    await_success("xdplimit explain " CLIENT4 " | grep -q 'has 0 of 1 open'");
}

Test(open, reports_and_changes)
{
    const struct service service = local_service(&lab_families[0]);

    for (size_t i = 0; i < 12; i++)
        join(service);
    lab_add_second_link();
    tcp_join(tcp_listen(ON_SERVER(SECOND4, PORT)), ON_PEER("198.51.100.66", 0),
             ON_SERVER(SECOND4, PORT));
    run("xdplimit attach wan");
    ASSERT_CONTAINS(run("xdplimit explain " CLIENT4), "open  12 TCP connections\n");
    ASSERT_CONTAINS(run("xdplimit top | tr -s ' '"), " OPEN\n" CLIENT4 " no rule 0 0 0 - 12\n");

    /* What comes by an interface that is not attached takes no place. */
    run("xdplimit limit cap 12 open tcp port 443 per total reject");
    ASSERT_CONTAINS(run("xdplimit explain " CLIENT4), "the total has 12 of 12 open\n");
    run("xdplimit limit cap 12 open tcp port 443 reject");
    assert_is_full(service);
    ASSERT_CONTAINS(run("xdplimit explain " CLIENT4),
                    "has no room under rule cap until a connection closes.");
    ASSERT_CONTAINS(run("xdplimit events"), CLIENT4 " went over rule cap\n");
    ASSERT_COUNT(json_integer_at(run("xdplimit top --json"), "sources.0.open"), 12);
    run("xdplimit resize 100k && xdplimit limit cap 13");
    ASSERT_CONTAINS(run("xdplimit show"), "limit cap 13 open tcp port 443 reject\n");
    ASSERT_CONTAINS(run("xdplimit limit cap 14 open; xdplimit limit cap 13 open"),
                    "+ limit cap 14 open tcp port 443 reject\n");
    join(service);
    assert_is_full(service);
}

Test(open, a_ban_on_all_frees_the_sockets)
{
    const struct connection login = tcp_connect(ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, 22));
    const struct connection fetch = tcp_connect(ON_SERVER(SERVER4, 0), ON_PEER(CLIENT4, 80));
    const struct connection other = tcp_connect(ON_PEER(OTHER4, 0), ON_SERVER(SERVER4, 80));
    const int listener = tcp_listen(ON_SERVER("::", PORT));

    attach_with("native", "allow " CLIENT4 " tcp port 22\n"
                          "limit cap 4 open tcp port 443 reject ban 1h all\n");

    const struct process daemon =
        process_start("exec xdplimit serve --state-dir /run/state --listen 127.0.0.1:0", false);

    FOR_EACH_FAMILY(f) {
        const struct service service = {listener, ON_SERVER(f->server, PORT), f->remote};
        struct connection held[CAP];

        for (size_t i = 0; i < CAP; i++)
            held[i] = join(service);
        assert_is_full(service);
        for (size_t i = 0; i < CAP; i++) {
            cr_assert(is_readable(held[i].server, 30000));
            cr_assert(read(held[i].server, &(char){0}, 1) < 0 && errno == ECONNABORTED);
        }
        ASSERT_COUNT(open_count_of(f->remote), 0);
    }
    assert_carries(login.client, login.server);
    assert_carries(fetch.server, fetch.client);
    assert_carries(other.client, other.server);
    kill(daemon.pid, SIGTERM);
    ASSERT_TEXT(process_finish(daemon).err, "");
}

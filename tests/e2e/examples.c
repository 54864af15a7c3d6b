/*
 * The policies in docs/examples, as they are. Their periods are short, so a flood is judged against
 * the time it took, and a normal client sends no more than fits in one burst.
 */
#include <poll.h>
#include <sys/socket.h>
#include <time.h>

#include "examples.h"
#include "harness.h"
#include "support/skip.h"

TestSuite(examples, .init = open_lab_with_real_wire);

#define EMBED(name)                                                                                \
    __asm__(".pushsection .rodata\n.globl " #name "_conf\n" #name                                  \
            "_conf: .incbin \"docs/examples/" #name ".conf\"\n.byte 0\n.popsection")

EMBED(web);
EMBED(dns);
EMBED(game);
EMBED(router);

enum {
    /* More than a kernel tick, by which the limiter's clock may lag. */
    CLOCK_SLACK_MS = 20,
    SSH_LIMIT = 60,
    FLOOD_ROUND = 256,
};

struct allowance {
    unsigned at_once;
    unsigned a_second;
};

static long long now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static unsigned connections(unsigned count, struct flow flow)
{
    return count_handshakes(count, flow).accepted;
}

/* Floods until a burst's worth has been refused. A machine that cannot outrun the rate skips. */
static void assert_held(unsigned (*send)(unsigned, struct flow), struct flow flow,
                        struct allowance allowance)
{
    const long long start = now_ms();
    long long elapsed = 0;
    long long most = 0;
    unsigned sent = 0;
    unsigned delivered = 0;

    do {
        sent += allowance.at_once;
        delivered += send(allowance.at_once, flow);
        elapsed = now_ms() - start;
        most = allowance.at_once + 1 + (elapsed + CLOCK_SLACK_MS) * allowance.a_second / 1000;
    } while (sent < most + allowance.at_once && elapsed < patience_ms());
    ASSERT_BETWEEN(delivered, allowance.at_once, most);
    if (sent <= most)
        SKIP("this machine cannot send over %u a second", allowance.a_second);
}

static bool logs_in(int listener, const char *from, const char *to)
{
    AUTO_CLOSE __attribute__((unused)) const int client =
        tcp_dial(ON_PEER(from, 0), ON_SERVER(to, 22));
    struct pollfd arrival = {.fd = listener, .events = POLLIN};

    /* Time for one retransmission, which a client needs while a forger uses up its challenges. */
    return poll(&arrival, 1, (int)scaled(1500, 5000)) == 1 &&
           close(accept(listener, NULL, NULL)) == 0;
}

/* How many of `count` in a row succeed. */
static unsigned logins(unsigned count, const char *from, const char *to)
{
    AUTO_CLOSE const int listener = tcp_listen(ON_SERVER(to, 22));
    unsigned done = 0;

    while (done < count && logs_in(listener, from, to))
        done++;
    return done;
}

/* Guessing passwords gets a source banned from new logins, and its open one goes on. */
static void assert_ssh_is_guarded(const char *server)
{
    const long long start = now_ms();
    const struct connection login = tcp_connect(ON_PEER(CLIENT4, 0), ON_SERVER(server, 22));

    close(login.listener);

    const unsigned done = 1 + logins(2 * SSH_LIMIT, CLIENT4, server);

    ASSERT_BETWEEN(done, SSH_LIMIT, SSH_LIMIT + 1 + (now_ms() - start) / 1000);
    ASSERT_CONTAINS(run("xdplimit bans"), CLIENT4);
    assert_carries(login.client, login.server);
    ASSERT_COUNT(logins(3, OTHER4, server), 3);
}

TEST_ON_BOTH_HOOKS(examples, a_forger_neither_bans_nor_locks_out_an_administrator)
{
    forge_through_gateway();
    attach_with(mode, web_conf);
    FOR_EACH_FAMILY(f) {
        const int listener = tcp_listen(ON_SERVER(f->server, 22));

        forge(5 * SSH_LIMIT, SYN_FLOOD(.from = ip(f->remote), .port = 22));
        close(listener);
        for (unsigned i = 0; i < 10; i++) {
            forge(10, SYN_FLOOD(.from = ip(f->remote), .port = 22));
            ASSERT_COUNT(logins(1, f->remote, f->server), 1);
        }
        ASSERT_LACKS(run("xdplimit bans"), f->remote);
    }
    /* The administrator's host is live, and has reset what it never asked for. */
    ASSERT_BETWEEN(counter("answers"), 6LL * SSH_LIMIT, counter("challenges"));
}

/* More answers than the examples' budgets for reflection and for the rest hold. */
static void assert_own_queries_are_answered(const struct family *f)
{
    for (unsigned i = 0; i < scaled(150, 5); i++) {
        cr_assert(udp_query(ON_SERVER(f->server, 0), ON_PEER(f->remote, 53), i % 2, 1200));
        cr_assert(udp_query(ON_SERVER(f->server, 123), ON_PEER(f->remote, 123), false, 48));
        cr_assert(udp_query(ON_SERVER(f->server, 0), ON_PEER(f->remote, 443), true, 1200));
    }
}

static void assert_is_fast_both_ways(struct connection connection)
{
    const size_t size = (size_t)scaled(16, 1) << 20;

    ASSERT_COUNT(tcp_transfer(connection.client, connection.server, size, patience_ms()), size);
    ASSERT_COUNT(tcp_transfer(connection.server, connection.client, size, patience_ms()), size);
    tcp_close(connection);
}

static void assert_harms_no_ordinary_use(const char *mode, const char *policy)
{
    attach_with(mode, policy);
    FOR_EACH_FAMILY(f) {
        ASSERT_COUNT(logins(30, f->remote, f->server), 30);
        assert_is_fast_both_ways(tcp_connect(ON_SERVER(f->server, 0), ON_PEER(f->remote, 443)));
        assert_is_fast_both_ways(tcp_connect(ON_PEER(is_ipv6(f->server) ? OTHER6 : OTHER4, 0),
                                             ON_SERVER(f->server, 22)));
        assert_own_queries_are_answered(f);
    }
    masquerade();
    FOR_EACH_FAMILY(f)
        assert_own_queries_are_answered(f);
    ASSERT_COUNT(counter("dropped.packets"), 0);
}

/* Someone who sends a little throughout a flood, and must lose none of it. */
struct bystander {
    int sender;
    int receiver;
};

/* As assert_held(), for forged frames, of which `host` may get the allowance. */
static void assert_flood_held(struct frame model, struct allowance allowance, enum host host,
                              const struct bystander *bystander)
{
    if (is_emulated())
        SKIP("an emulated machine cannot outrun the ceilings");

    const long long before = packets_received(host), start = now_ms();
    long long elapsed = 0, most = 0, sent = 0;

    do {
        forge(FLOOD_ROUND, model);
        sent += FLOOD_ROUND;
        if (bystander)
            ASSERT_COUNT(count_delivered(bystander->sender, bystander->receiver, 1, 32), 1);
        elapsed = now_ms() - start;
        most = allowance.at_once + 1 + (elapsed + CLOCK_SLACK_MS) * allowance.a_second / 1000;
    } while (sent < most + allowance.at_once && elapsed < patience_ms());
    ASSERT_BETWEEN(packets_received(host) - before, 1,
                   most + (bystander && host == HOST_SERVER ? sent / FLOOD_ROUND : 0));
    if (sent <= most)
        SKIP("this machine cannot send over %u a second", allowance.a_second);
}

/* `port` is one that the example has rules for. */
static void assert_holds_floods(const char *mode, const char *policy, uint16_t port,
                                struct allowance reflection, struct allowance pings)
{
    /* The guards' defaults. A tenth more SYNs may pass for retransmissions. */
    const struct allowance syns = {11000, 11000}, strays = {10000, 10000};

    attach_with(mode, policy);

    const struct connection open = tcp_connect(ON_PEER(OTHER4, 0), ON_SERVER(SERVER4, 22));

    close(open.listener);
    assert_flood_held(SYN_FLOOD(.port = port), syns, HOST_SERVER, NULL);
    FOR_EACH_FAMILY(f)
        ASSERT_COUNT(logins(1, f->remote, f->server), 1);
    assert_flood_held(ACK_FLOOD(.port = port), strays, HOST_SERVER, NULL);
    assert_flood_held(RST_FLOOD(.port = port), strays, HOST_SERVER, NULL);
    assert_flood_held(SYN_ACK_FLOOD(.port = port), strays, HOST_SERVER, NULL);
    assert_flood_held(UDP_FLOOD(.source_port = 123, .port = 443, .size = 468), reflection,
                      HOST_SERVER, NULL);
    assert_flood_held(PING_FLOOD(), pings, HOST_SERVER, NULL);
    assert_carries(open.client, open.server);
}

#define TEST_EXAMPLE(name, ...)                                                                    \
    TEST_ON_BOTH_HOOKS(examples, name##_harms_no_ordinary_use)                                     \
    {                                                                                              \
        assert_harms_no_ordinary_use(mode, name##_conf);                                           \
    }                                                                                              \
    TEST_ON_BOTH_HOOKS(examples, name##_holds_floods)                                              \
    {                                                                                              \
        assert_holds_floods(mode, name##_conf, __VA_ARGS__);                                       \
    }

#define BUCKET(rate) ((struct allowance){rate, rate})

TEST_EXAMPLE(web, 443, BUCKET(100), BUCKET(1000))
TEST_EXAMPLE(dns, 53, BUCKET(100), BUCKET(1000))
TEST_EXAMPLE(game, 22, BUCKET(100), BUCKET(1000))
/* The server's two addresses have a budget each. */
TEST_EXAMPLE(router, 443, BUCKET(2000), BUCKET(2000))

Test(examples, web)
{
    attach_with("auto", web_conf);
    assert_ssh_is_guarded(SERVER4);

    const struct connection upload = tcp_connect(ON_PEER(OTHER4, 0), ON_SERVER(SERVER4, 80));

    ASSERT_COUNT(tcp_transfer(upload.client, upload.server, 4 << 20, patience_ms()), 4 << 20);
    assert_held(connections, (struct flow){.port = 443}, (struct allowance){400, 50});
    ASSERT_COUNT(HANDSHAKES(30, .port = 443, .from = OTHER4).accepted, 30);
    ASSERT_COUNT(DATAGRAMS(500, .port = 443, .from = OTHER6, .size = 1200), 500);

    assert_held(connections, (struct flow){.port = 8080, .from = CLIENT6},
                (struct allowance){200, 20});
    ASSERT_COUNT(HANDSHAKES(30, .port = 8080, .from = OTHER6).accepted, 30);
}

Test(examples, dns)
{
    attach_with("auto", dns_conf);
    assert_ssh_is_guarded(SERVER4);

    assert_held(count_datagrams, (struct flow){.port = 53}, (struct allowance){200, 200});
    ASSERT_COUNT(DATAGRAMS(150, .port = 53, .from = OTHER4), 150);
    ASSERT_COUNT(HANDSHAKES(5, .port = 53, .from = CLIENT4).accepted, 5);

    run("xdplimit tier resolvers " OTHER6);
    ASSERT_COUNT(DATAGRAMS(3000, .port = 53, .from = OTHER6), 3000);
}

Test(examples, game)
{
    attach_with("auto", game_conf);
    assert_ssh_is_guarded(SERVER4);

    ASSERT_COUNT(HANDSHAKES(2, .port = 27015, .from = OTHER4).accepted, 0);
    run("xdplimit tier admins " OTHER4);
    ASSERT_COUNT(HANDSHAKES(2, .port = 27015, .from = OTHER4).accepted, 2);

    assert_held(count_datagrams, (struct flow){.port = 27015}, (struct allowance){300, 600});
    ASSERT_COUNT(DATAGRAMS(256, .port = 27015, .from = OTHER4, .size = 200), 256);
}

TEST_ON_BOTH_HOOKS(examples, dns_limits_queries_in_the_name_of_a_secondary)
{
    static const char *const secondaries[] = {"192.0.2.53", "2001:db8:53::53"};

    attach_with(mode, dns_conf);
    for (size_t i = 0; i < ARRAY_SIZE(secondaries); i++) {
        const struct flow flow = {.from = secondaries[i], .port = 53};

        run("ip -n peer route add local %s dev lo", flow.from);
        ASSERT_COUNT(connections(150, flow), 150);
        assert_held(count_datagrams, flow, BUCKET(200));
    }
}

TEST_ON_BOTH_HOOKS(examples, game_play_goes_on_in_a_flood_of_queries)
{
    static const char query[] = "\xff\xff\xff\xffTSource Engine Query";
    struct frame flood = UDP_FLOOD(.port = 27015, .payload = query, .payload_size = sizeof(query));

    attach_with(mode, game_conf);
    FOR_EACH_FAMILY(f) {
        const struct endpoint far = ON_PEER(f->remote, 27005), near = ON_SERVER(f->server, 27015);
        const struct bystander player = {udp_connect(far, near), udp_connect(near, far)};

        flood.to_address = ip(f->server);
        flood.from = ip(f->remote);
        assert_flood_held(flood, (struct allowance){40, 20}, HOST_SERVER, &player);
        flood.from = (struct prefix){0};
        assert_flood_held(flood, BUCKET(2000), HOST_SERVER, &player);
    }
}

Test(examples, router)
{
    run("ip address add 192.0.2.1 dev lo; ip -n peer route add 192.0.2.1 via " SERVER4);
    attach_with("auto", router_conf);
    assert_ssh_is_guarded("192.0.2.1");
}

TEST_ON_BOTH_HOOKS(examples, router_keeps_a_flood_at_one_guest_from_another)
{
    const struct link_end victim = lab_fleet_end(0);

    lab_add_server(0);
    add_routed_guest();
    attach_with(mode, router_conf);
    FOR_EACH_FAMILY(f) {
        const struct prefix to = ip(is_ipv6(f->inner) ? victim.ipv6 : victim.ipv4);
        /* Under the very rule that the victim's reflection exhausts. */
        const struct endpoint far = ON_PEER(f->remote, 123), near = ON_INNER(f->inner, 123);
        const struct bystander neighbour = {udp_connect(far, near), udp_open(near)};

        assert_flood_held(UDP_FLOOD(.to_address = to, .source_port = 123, .port = 123),
                          BUCKET(1000), HOST_FLEET, &neighbour);
        assert_flood_held(SYN_FLOOD(.to_address = to, .port = 80), BUCKET(5000), HOST_FLEET,
                          &neighbour);

        const struct connection web = tcp_connect(ON_PEER(f->remote, 0), ON_INNER(f->inner, 80));

        assert_carries(web.client, web.server);
    }
}

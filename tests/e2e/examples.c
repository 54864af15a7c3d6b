/*
 * The policies in docs/examples, as they are. Their periods are short, so a flood is judged against
 * the time it took, and a normal client sends no more than fits in one burst.
 */
#include <time.h>

#include "harness.h"
#include "support/skip.h"

LAB_SUITE(examples);

/* The emulated machines have no checkout. */
#define EMBED(name)                                                                                \
    __asm__(".pushsection .rodata\n" #name "_conf: .incbin \"docs/examples/" #name ".conf\"\n"     \
            ".byte 0\n.popsection");                                                               \
    extern const char name##_conf[] __attribute__((visibility("hidden")))

EMBED(web);
EMBED(dns);
EMBED(game);

/* More than a kernel tick, by which the limiter's clock may lag. */
enum {
    CLOCK_SLACK_MS = 20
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

/* Guessing passwords gets a source banned from new logins, and its open one goes on. */
static void assert_ssh_is_guarded(void)
{
    const struct connection login = tcp_connect(ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, 22));

    close(login.listener);
    ASSERT_COUNT(HANDSHAKES(14, .port = 22).accepted, 9);
    ASSERT_CONTAINS(run("xdplimit bans"), CLIENT4);
    ASSERT_COUNT(tcp_transfer(login.client, login.server, 1 << 20, patience_ms()), 1 << 20);
    ASSERT_COUNT(counter("rules.rest.passed.packets"), 0);
    ASSERT_COUNT(HANDSHAKES(3, .port = 22, .from = OTHER4).accepted, 3);
}

Test(examples, web)
{
    attach_with("auto", web_conf);
    assert_ssh_is_guarded();

    const struct connection upload = tcp_connect(ON_PEER(OTHER4, 0), ON_SERVER(SERVER4, 80));

    ASSERT_COUNT(tcp_transfer(upload.client, upload.server, 4 << 20, patience_ms()), 4 << 20);
    assert_held(connections, (struct flow){.port = 443}, (struct allowance){200, 50});
    ASSERT_COUNT(HANDSHAKES(30, .port = 443, .from = OTHER4).accepted, 30);
    ASSERT_COUNT(DATAGRAMS(500, .port = 443, .from = OTHER6, .size = 1200), 500);

    assert_held(connections, (struct flow){.port = 8080, .from = CLIENT6},
                (struct allowance){100, 20});
    ASSERT_COUNT(HANDSHAKES(30, .port = 8080, .from = OTHER6).accepted, 30);
}

Test(examples, dns)
{
    attach_with("auto", dns_conf);
    assert_ssh_is_guarded();

    assert_held(count_datagrams, (struct flow){.port = 53}, (struct allowance){200, 200});
    ASSERT_COUNT(DATAGRAMS(150, .port = 53, .from = OTHER4), 150);
    ASSERT_COUNT(HANDSHAKES(5, .port = 53, .from = CLIENT4).accepted, 5);

    run("xdplimit tier resolvers " OTHER6);
    ASSERT_COUNT(DATAGRAMS(3000, .port = 53, .from = OTHER6), 3000);
}

Test(examples, game)
{
    attach_with("auto", game_conf);
    assert_ssh_is_guarded();

    ASSERT_COUNT(DATAGRAMS(50, .port = 27015, .sport = 123), 0);
    ASSERT_COUNT(HANDSHAKES(2, .port = 27015, .from = OTHER4).accepted, 0);
    run("xdplimit tier admins " OTHER4);
    ASSERT_COUNT(HANDSHAKES(2, .port = 27015, .from = OTHER4).accepted, 2);

    assert_held(count_datagrams, (struct flow){.port = 27015}, (struct allowance){300, 600});
    ASSERT_COUNT(DATAGRAMS(256, .port = 27015, .from = OTHER4, .size = 200), 256);
}

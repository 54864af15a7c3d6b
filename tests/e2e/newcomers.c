/* The newcomers guard and real connections. The datapath suite has the floods. */
#include "harness.h"

enum {
    SOURCES = 1024,
};

LAB_SUITE(newcomers);

static void exhaust_guard(void)
{
    for (unsigned i = 0; i < SOURCES / 2 + 8; i++) {
        AUTO_CLOSE const int forged = udp_connect(ON_PEER(text("2001:db8:c002:%x::1", i), 0),
                                                  ON_SERVER(SERVER6, SERVICE_PORT));

        udp_send(forged, 32);
    }
    lab_settle(LINK_FIRST);
    cr_assert_gt(counter("reasons.newcomers.packets"), 0);
}

/* The limiter has seen neither connection open. */
TEST_ON_BOTH_HOOKS(newcomers, open_connections_lose_nothing)
{
    const int listener = tcp_listen(ON_SERVER(SERVER4, 443));
    const struct connection busy = tcp_join(listener, ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, 443));
    const struct connection quiet = tcp_join(listener, ON_PEER(OTHER4, 0), ON_SERVER(SERVER4, 443));

    run("xdplimit attach wan --mode %s --sources %d", mode, SOURCES);
    apply("limit all 1M/s\nguard newcomers 1/h\n");
    exhaust_guard();

    const long long refused = counter("reasons.newcomers.packets");

    for (unsigned i = 0; i < 100; i++)
        ASSERT_COUNT(tcp_transfer(busy.client, busy.server, 1, patience_ms()), 1);
    ASSERT_COUNT(tcp_transfer(quiet.client, quiet.server, 1, patience_ms()), 1);
    ASSERT_COUNT(counter("reasons.newcomers.packets"), refused);
}

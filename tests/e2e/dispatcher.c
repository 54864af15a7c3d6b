/* Sharing an interface's XDP hook with xdp-filter, through libxdp's dispatcher. */
#include "harness.h"

#define FILTERED_PORT 7

LAB_SUITE(dispatcher);

static void load_filter(void)
{
    run("xdp-filter load wan --features udp; xdp-filter port %d", FILTERED_PORT);
}

static void require_dispatcher(void)
{
    const struct outcome trial = attempt("xdp-filter load wan --features udp; ip link show wan;"
                                         "xdp-filter unload wan");

    require_feature(strstr(trial.out, "xdp_dispatcher") != NULL, "libxdp's dispatcher (freplace)");
}

static void assert_only_the_filter_is_left(void)
{
    ASSERT_COUNT(DATAGRAMS(5), 5);
    ASSERT_COUNT(DATAGRAMS(5, .port = FILTERED_PORT), 0);
    run("xdp-filter unload wan");
    assert_no_trace();
}

Test(dispatcher, the_filter_comes_second)
{
    require_dispatcher();
    attach_with("native", "limit svc 10/h udp port 9000\n");
    load_filter();
    ASSERT_COUNT(DATAGRAMS(15), 10);
    ASSERT_COUNT(DATAGRAMS(5, .port = FILTERED_PORT), 0);
    run("rm -r " PIN_DIR "; xdplimit unload");
    assert_only_the_filter_is_left();
}

Test(dispatcher, clients_get_through_a_challenge)
{
    require_dispatcher();
    make_wire_real();
    load_filter();
    attach_with("native", "limit all 1M/s tcp\nguard syn 0/s\n");
    FOR_EACH_FAMILY(f) {
        const struct connection web = tcp_connect(ON_PEER(f->remote, 0), ON_SERVER(f->server, 80));

        assert_carries(web.server, web.client);
    }
    ASSERT_COUNT(counter("answers"), 2);
    ASSERT_COUNT(DATAGRAMS(5, .port = FILTERED_PORT), 0);
}

Test(dispatcher, the_filter_comes_first_and_outlasts_upgrades)
{
    require_dispatcher();
    lab_add_second_link();
    load_filter();
    run("xdplimit attach wan wan2 --mode native; xdplimit limit flood 100/h from " FLOODER
        " udp port 9000;"
        "xdplimit limit polite 100M/h from " BYSTANDER);
    ASSERT_TEXT(hooks_on("wan"), "native");

    flood_start();
    for (unsigned i = 0; i < scaled(20, 2); i++) {
        run("xdplimit upgrade");
        flood_await(100);
    }

    const struct flood_totals totals = flood_stop();

    ASSERT_COUNT(totals.flooder_delivered, 100);
    ASSERT_COUNT(totals.bystander_delivered, totals.bystander_sent);
    ASSERT_COUNT(counter("rules.polite.passed.packets"), totals.bystander_sent);
    ASSERT_COUNT(DATAGRAMS(5, .port = FILTERED_PORT), 0);
    run("xdplimit unload");
    assert_only_the_filter_is_left();
}

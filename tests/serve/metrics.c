/* /metrics and the shipped alerts, judged by Prometheus itself. */
#include "client.h"
#include "e2e/foreign.h"

#define PROMETHEUS_PORT 9090
#define LINT            "curl -fsS http://127.0.0.1:9464/metrics | promtool check metrics"

LAB_SUITE(metrics);

Test(metrics, count_what_happened_and_name_no_address)
{
    const struct process serve = start_serve();

    run(LINT);
    attach_with("native", "limit svc 5/h udp port 9000\nlimit api 1/h requests\n");
    run("ip link add 'q\"\\x' type veth peer name far; xdplimit attach 'q\"\\x' --mode tc;"
        "ip link delete far; xdplimit ban " OTHER4 " 1h");
    ASSERT_COUNT(DATAGRAMS(12, .from = CLIENT4) + DATAGRAMS(2, .from = OTHER4), 5);
    for (int i = 0; i < 3; i++)
        get("/check", FROM_CLIENT);
    ASSERT_COUNT(metric("xdplimit_dropped_packets_total{reason=\"limit\"}"), 7);
    ASSERT_COUNT(metric("xdplimit_dropped_packets_total{reason=\"ban\"}"), 2);
    ASSERT_COUNT(metric("xdplimit_rule_packets_total{rule=\"svc\",outcome=\"passed\"}"), 5);
    ASSERT_COUNT(metric("xdplimit_rule_bytes_total{rule=\"svc\",outcome=\"dropped\"}"), 420);
    ASSERT_COUNT(metric("xdplimit_rule_requests_total{rule=\"api\",outcome=\"refused\"}"), 2);
    ASSERT_COUNT(metric("xdplimit_table_entries{table=\"sources\"}"), 1);
    ASSERT_COUNT(metric("xdplimit_bans{by=\"hand\"}"), 1);

    const char *page = get("/metrics", "");

    ASSERT_CONTAINS(page, "{interface=\"wan\",mode=\"native\",link=\"0\"} 1\n");
    ASSERT_CONTAINS(page, "{interface=\"q\\\"\\\\x\",mode=\"tc\",link=\"1\"} 0\n");
    ASSERT_LACKS(page, "203.0.113");
    run(LINT);

    /* Every metric that an alert or the manual names must exist. */
    run("for name in $(grep -oh 'xdplimit_[a-z_]*[a-z]\\b' packaging/prometheus/* "
        "docs/metrics.md); do "
        "curl -s http://127.0.0.1:9464/metrics | grep -q \"^$name[ {]\" || "
        "{ echo \"no $name\" >&2; exit 1; }; done");
    stop(serve);
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4), 0);
}

#define WAN "{interface=\"wan\",mode=\"tc\",link=\"0\"}"

Test(metrics, tell_of_a_shadowed_interface)
{
    const struct process serve = start_serve();

    run("xdplimit attach wan --mode tc");
    ASSERT_COUNT(metric("xdplimit_interface_shadowed" WAN), 0);
    shadow_wan();
    ASSERT_COUNT(metric("xdplimit_interface_shadowed" WAN), 1);
    ASSERT_COUNT(metric("xdplimit_interface_attached" WAN), 0);
    run("xdplimit attach wan --mode tc");
    ASSERT_COUNT(metric("xdplimit_interface_shadowed" WAN), 0);
    ASSERT_COUNT(metric("xdplimit_interface_attached" WAN), 1);
    stop(serve);
}

Test(metrics, alerts_fire_when_they_should)
{
    run("promtool check config --lint-fatal packaging/prometheus/xdplimit-scrape.yml;"
        "TMPDIR=/run promtool test rules tests/serve/alerts.yml >&2");
}

static const char *query(const char *expression)
{
    return attempt("curl -sG http://127.0.0.1:%d/api/v1/query --data-urlencode 'query=%s'",
                   PROMETHEUS_PORT, expression)
        .out;
}

Test(metrics, are_scraped_by_prometheus)
{
    apply("limit api 1/h requests\n");

    const struct process serve = start_serve();

    for (int i = 0; i < 8; i++)
        get("/check", FROM_CLIENT);
    run("cp packaging/prometheus/* /run; sed -i 's/15s/1s/' /run/xdplimit-scrape.yml");

    const struct process prometheus =
        start_server("exec prometheus --config.file /run/xdplimit-scrape.yml "
                     "--storage.tsdb.path /run/tsdb --web.listen-address 127.0.0.1:9090",
                     PROMETHEUS_PORT);

    AWAIT(
        strstr(query("xdplimit_requests_total{job=\"xdplimit\",outcome=\"refused\"}"), ",\"7\"]"));
    stop(prometheus);
    stop(serve);
}

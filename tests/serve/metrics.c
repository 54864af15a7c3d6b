/* /metrics and the shipped alerts, judged by Prometheus itself. */
#include "client.h"
#include "e2e/foreign.h"

#include <glob.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define PROMETHEUS_PORT 9090
#define LINT            "curl -fsS http://127.0.0.1:9464/metrics | promtool check metrics"

enum {
    SCRAPES_THAT_MAY_WAIT = 15 /* with 304 files */
};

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
        "packaging/grafana/* docs/metrics.md); do "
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

/* Holds every thread but the event loop's, until the test lets them go. */
static void freeze_helpers(pid_t pid, bool frozen)
{
    CLEANUP(globfree) glob_t tasks = {0};

    MUST(glob(text("/proc/%d/task/*", pid), 0, NULL, &tasks) == 0);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        const pid_t task = (pid_t)strtol(strrchr(tasks.gl_pathv[i], '/') + 1, NULL, 10);

        if (task != pid && frozen)
            MUST(ptrace(PTRACE_SEIZE, task, NULL, NULL) == 0 &&
                 ptrace(PTRACE_INTERRUPT, task, NULL, NULL) == 0 &&
                 waitpid(task, NULL, __WALL) == task);
        else if (task != pid)
            MUST(ptrace(PTRACE_DETACH, task, NULL, NULL) == 0);
    }
}

/* A frozen thread might hold a lock of the meter's, were it not asleep. */
static bool are_all_asleep(pid_t pid)
{
    CLEANUP(globfree) glob_t calls = {0};
    bool asleep = glob(text("/proc/%d/task/*/syscall", pid), 0, NULL, &calls) == 0;

    for (size_t i = 0; i < calls.gl_pathc; i++) {
        AUTO_FCLOSE FILE *call = fopen(calls.gl_pathv[i], "re");

        asleep &= call && fgetc(call) != 'r';
    }
    return asleep;
}

Test(metrics, a_scrape_holds_up_no_check_however_long_it_takes)
{
    apply("limit api 2/h requests\n");

    const struct process serve = start_server("ulimit -n 304; exec " SERVE, SERVE_PORT);
    int scrapers[SCRAPES_THAT_MAY_WAIT];

    ASSERT_COUNT(status_of(get("/health", "")), 200);
    AWAIT(are_all_asleep(serve.pid));
    freeze_helpers(serve.pid, true);
    for (size_t i = 0; i < ARRAY_SIZE(scrapers); i++)
        send_get(scrapers[i] = dial(), "/metrics", "");
    for (int i = 0; i < 5; i++)
        ASSERT_COUNT(status_of(get("/check", FROM_CLIENT)), i < 2 ? 200 : 429);
    ASSERT_COUNT(status_of(get("/metrics", "")), 503);
    ASSERT_COUNT(recv(scrapers[0], (char[1]){0}, 1, MSG_DONTWAIT), -1);
    freeze_helpers(serve.pid, false);
    for (size_t i = 0; i < ARRAY_SIZE(scrapers); i++) {
        ASSERT_CONTAINS(read_reply(scrapers[i]),
                        "xdplimit_requests_total{outcome=\"refused\"} 3\n");
        close(scrapers[i]);
    }
    stop(serve);
}

static bool maps_tables(pid_t pid)
{
    AUTO_FCLOSE FILE *maps = fopen(text("/proc/%d/maps", pid), "re");
    char line[512];

    MUST(maps);
    while (fgets(line, sizeof(line), maps))
        if (strstr(line, "bpf-map"))
            return true;
    return false;
}

Test(metrics, follow_a_resize_and_a_new_limiter)
{
    apply("limit dns 9/s udp port 53\n");

    const struct process serve = start_serve();

    ASSERT_COUNT(metric("xdplimit_table_capacity{table=\"request_sources\"}"), 0);
    run("xdplimit limit api 2/h requests");
    ASSERT_COUNT(metric("xdplimit_table_capacity{table=\"request_sources\"}"), 262144);
    run("xdplimit resize 5000");
    ASSERT_COUNT(metric("xdplimit_table_capacity{table=\"sources\"}"), 5000);
    run("xdplimit unload");
    ASSERT_COUNT(metric("xdplimit_loaded"), 0);
    AWAIT(!maps_tables(serve.pid));
    apply("limit dns 9/s udp port 53\n");
    ASSERT_COUNT(metric("xdplimit_rules"), 1);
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

/* With its variables filled in as Grafana would. */
static void assert_dashboard_has_data(void)
{
    AUTO_FREE char *queries =
        format_text("%s", run("jq -r '.panels[].targets[].expr' packaging/grafana/xdplimit.json |"
                              "sed 's/$instance/.*/g; s/$__rate_interval/1m/g; s/$__range/1h/g'"));
    unsigned count = 0;

    for (char *rest = queries; *rest; count++) {
        const char *expression = strsep(&rest, "\n");

        AWAIT(strstr(query(expression), "\"value\":["));
        ASSERT_LACKS(query(expression), "NaN");
    }
    ASSERT_BETWEEN(count, 20, 100);
}

Test(metrics, are_scraped_by_prometheus)
{
    attach_with("native", "limit api 1/h requests\nlimit svc 5/h udp\n");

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
    assert_dashboard_has_data();
    stop(prometheus);
    stop(serve);
}

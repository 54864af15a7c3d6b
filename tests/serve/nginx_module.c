/* The module while things happen to it: load, queues, hang-ups, reloads and a failing daemon. */
#include "web.h"

#include <signal.h>

#define SITE   NGINX_SNIPPET "location / { proxy_pass " BACKEND "; }\n"
#define CLOSED "location /closed { xdplimit_fail closed; proxy_pass " BACKEND "; }\n"

/* Counts the answers of each status and version of HTTP. */
#define TALLY                                                                                      \
    " -w '<%{http_code} %{http_version}>\\n' | grep -o '<[0-9. ]*>' | sort | uniq -c | xargs"

enum {
    CURL_TIMED_OUT = 28
};

LAB_SUITE(nginx_module);

/* Of the backend's and the site's, which share a log. */
static long logged(const char *pattern)
{
    return strtol(attempt("grep -c '%s' /run/access.log", pattern).out, NULL, 10);
}

static const char *workers(struct process nginx)
{
    static char list[256];
    FILE *children = fopen(text("/proc/%1$d/task/%1$d/children", nginx.pid), "r");

    MUST(children && fgets(list, sizeof(list), children));
    fclose(children);
    return text("%s", list);
}

/* Returns once the new workers have started. The old ones may still have requests to finish. */
static void reload(struct process nginx)
{
    const char *before = workers(nginx);

    MUST(kill(nginx.pid, SIGHUP) == 0);
    AWAIT(strcmp(workers(nginx), before) != 0);
}

Test(nginx_module, concurrent_requests_get_exactly_the_limit)
{
    apply("limit api 300/h requests\n");

    const struct process serve = start_serve(), nginx = start_nginx("", SITE);
    const struct process streams =
        start_curl(CLIENT4, "-Z --parallel-max 100 $(seq -f " HTTPS "/%g 500)" TALLY);
    const struct process connections =
        start_curl(OTHER4, "-Z --parallel-immediate $(seq -f " HTTP "/%g 400)" TALLY);

    ASSERT_TEXT(process_finish(streams).out, "300 <200 2> 200 <429 2>\n");
    ASSERT_TEXT(process_finish(connections).out, "300 <200 1.1> 100 <429 1.1>\n");
    stop_nginx(nginx);
    stop(serve);
}

Test(nginx_module, a_queue_holds_its_requests_and_no_others)
{
    apply("limit api 1/4s requests leaky queue 1\n");

    const struct process serve = start_serve(), nginx = start_nginx("", SITE);
    const long long start_ms = now_ms();

    run("head -c 500000 /dev/zero > /run/body");
    ASSERT_COUNT(status_of(curl(HTTP)), 200);

    const struct process held = start_curl(CLIENT4, "--data-binary @/run/body " HTTPS "/held");

    AWAIT(metric(WAITING) == 1);
    ASSERT_COUNT(status_of(curl(HTTP)), 429);
    ASSERT_COUNT(status_of(curl_from(OTHER4, HTTP).out), 200);
    ASSERT_COUNT(logged("/held"), 0);
    ASSERT_COUNT(status_of(process_finish(held).out), 200);
    cr_assert(now_ms() - start_ms + CLOCK_SLACK_MS >= 4000);
    ASSERT_COUNT(metric(WAITING), 0);
    stop_nginx(nginx);
    stop(serve);
}

Test(nginx_module, a_client_that_hangs_up_in_a_queue_never_reaches_the_backend)
{
    apply("limit api 1/2s requests leaky queue 2\n");

    const struct process serve = start_serve(), nginx = start_nginx("", SITE);

    for (int i = 0; i < 2; i++) {
        const char *address = i ? CLIENT4 : OTHER4, *site = i ? HTTP : HTTPS;
        const char *arguments = text("-Z -m 1 %1$s/gone %1$s/gone %1$s/gone", site);

        ASSERT_COUNT(curl_from(address, arguments).status, CURL_TIMED_OUT);
    }
    AWAIT(logged("/gone.* 499 ") == 4);
    /* Their turns come and go. */
    AWAIT(metric(WAITING) == 0);
    ASSERT_COUNT(status_of(curl(HTTP)), 200);
    ASSERT_COUNT(logged("^127.0.0.1.*/gone"), 2);
    stop_nginx(nginx);
    stop(serve);
}

Test(nginx_module, a_client_may_hang_up_before_the_daemon_answers)
{
    apply("limit api 9/h requests\n");

    const struct process serve = start_serve(), nginx = start_nginx("xdplimit_timeout 1m;", SITE);

    MUST(kill(serve.pid, SIGSTOP) == 0);
    ASSERT_COUNT(curl_from(CLIENT4, "-m 1 " HTTP "/gone").status, CURL_TIMED_OUT);
    ASSERT_COUNT(curl_from(CLIENT4, "-Z -m 1 " HTTPS "/gone " HTTPS "/gone").status,
                 CURL_TIMED_OUT);
    /* The workers are not blocked meanwhile. */
    ASSERT_TEXT(run("curl -s " BACKEND), "site");
    MUST(kill(serve.pid, SIGCONT) == 0);
    AWAIT(logged("/gone.* 499 ") == 3);
    assert_served(curl(HTTP), 5);
    stop_nginx(nginx);
    stop(serve);
}

Test(nginx_module, reloads_under_load_lose_and_repeat_no_charge)
{
    apply("limit api 100000/h requests\n");

    const struct process serve = start_serve(),
                         nginx = start_nginx("xdplimit_fail closed; xdplimit_timeout 1m;", SITE);
    const struct process load =
        start_curl(CLIENT4, "-o /dev/null " HTTP "; until [ -e /run/enough ]; do curl -s -Z "
                            "--parallel-max 8 $(seq -f " HTTP "/%g 50) >/dev/null || true; done");

    for (int i = 0; i < 5; i++) {
        const long long before = counter("requests.admitted");

        AWAIT(counter("requests.admitted") > before + 20);
        reload(nginx);
    }
    write_file("/run/enough", "");
    process_finish(load);
    ASSERT_LACKS(stop_nginx(nginx), "not checked");
    ASSERT_COUNT(logged(" 50[0-9] [0-9]"), 0);
    ASSERT_COUNT(counter("requests.admitted"), logged("^127.0.0.1.*HTTP/1.0"));
    stop(serve);
}

Test(nginx_module, a_reload_lets_a_queue_drain_and_the_old_workers_end)
{
    apply("limit api 1/3s requests leaky queue 1\n");

    const struct process serve = start_serve(), nginx = start_nginx("", SITE);

    ASSERT_COUNT(status_of(curl(HTTP)), 200);

    const struct process held = start_curl(CLIENT4, HTTPS);

    AWAIT(metric(WAITING) == 1);
    write_nginx_conf("", "");
    reload(nginx);
    ASSERT_COUNT(status_of(process_finish(held).out), 200);
    AWAIT(metric("xdplimit_http_connections") == 1);
    assert_served(curl(HTTP), -1);
    stop_nginx(nginx);
    stop(serve);
}

static void assert_unchecked(void)
{
    assert_served(curl(HTTP), -1);
    ASSERT_COUNT(status_of(curl(HTTP "/closed")), 503);
    ASSERT_COUNT(status_of(curl(HTTPS "/closed")), 503);
}

Test(nginx_module, fail_closed_refuses_with_no_daemon_or_no_limiter)
{
    const struct process nginx = start_nginx("", SITE CLOSED);

    assert_unchecked();

    struct process serve = start_serve();

    assert_unchecked();
    apply("limit api 9/h requests\n");
    assert_served(curl(HTTP "/closed"), 8);
    /* A restart between two requests costs neither of them. */
    MUST(kill(serve.pid, SIGKILL) == 0);
    process_finish(serve);
    serve = start_serve();
    assert_served(curl(HTTP "/closed"), 7);
    stop(serve);
    assert_unchecked();
    ASSERT_CONTAINS(stop_nginx(nginx), "serve at 127.0.0.1:9464 cannot be reached");
}

Test(nginx_module, a_daemon_that_hangs_counts_as_down_until_it_answers)
{
    apply("limit api 1/h requests\n");

    const struct process serve = start_serve(),
                         nginx = start_nginx("xdplimit_start_timeout 1s;", SITE CLOSED);

    assert_served(curl(HTTP), 0);
    MUST(kill(serve.pid, SIGSTOP) == 0);
    assert_unchecked();
    ASSERT_TEXT(curl("$(seq -f " HTTP "/%g 100)" TALLY), "100 <200 1.1>\n");
    MUST(kill(serve.pid, SIGCONT) == 0);
    AWAIT(status_of(curl(HTTP)) == 429);
    /* The hundred were not sent to wait for it. */
    ASSERT_BETWEEN(counter("requests.refused"), 1, 10);

    const char *log = stop_nginx(nginx);

    ASSERT_CONTAINS(log, "does not answer");
    ASSERT_CONTAINS(log, "answers again");
    stop(serve);
}

Test(nginx_module, another_program_on_the_port_counts_as_down)
{
    const struct process nginx = start_nginx("xdplimit_server 127.0.0.1:82;"
                                             "server { listen 82; return 404; }",
                                             SITE CLOSED);

    assert_unchecked();
    ASSERT_CONTAINS(stop_nginx(nginx), "is another program");
}

Test(nginx_module, finds_a_daemon_elsewhere)
{
    apply("limit api 1/h requests\n");

    const struct process serve = start_server("exec " SERVE " --listen 127.0.0.1:9000", 9000);
    const struct process nginx = start_nginx("xdplimit_server 127.0.0.1:9000;", SITE);

    assert_served(curl(HTTP), 0);
    stop_nginx(nginx);
    stop(serve);
}

Test(nginx_module, bad_settings_are_refused)
{
    static const char *const cases[][2] = {
        {"xdplimit yes;", "must be \"on\" or \"off\""},
        {"xdplimit_fail shut;", "invalid value \"shut\""},
        {"xdplimit_cost ten;", "takes a whole number"},
        {"xdplimit_cost 1000000001;", "takes a whole number"},
        {"xdplimit_cost $upstream_http_x_tokens;", "use xdplimit_settle"},
        {"xdplimit_cost 1${Status};", "use xdplimit_settle"},
        {"xdplimit_settle ten;", "takes a whole number"},
        {"xdplimit_route a; xdplimit_route b;", "is duplicate"},
        {"xdplimit_key $no_such;", "unknown \"no_such\" variable"},
        {"xdplimit_timeout 0;", "must be more than 0"},
        {"xdplimit_server 127.0.0.1:0;", "give xdplimit_server the HOST:PORT"},
        {"xdplimit_server unix:/run/serve;", "no TCP address"},
    };

    stop_nginx(start_nginx("", SITE));
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        write_nginx_conf(cases[i][0], SITE);

        const struct outcome outcome = attempt("%s -t", nginx_command());

        ASSERT_COUNT(outcome.status, 1);
        ASSERT_CONTAINS(outcome.err, cases[i][1]);
    }
}

/* xdplimit_settle: the quota and the invoice agree with the backend, whatever happens meanwhile. */
#include "web.h"

#include <signal.h>

#define PROXY  "proxy_pass " BACKEND ";"
#define TOKENS "xdplimit_settle $upstream_http_x_tokens;"
#define SITE   "location / {" PROXY "}"

/* A backend on port 82 that takes 2 s for each request but its first, also while nginx stops. */
#define SLOW_BACKEND                                                                               \
    "limit_req_zone $server_port zone=slow:64k rate=30r/m;"                                        \
    "server { listen 82; location / { limit_req zone=slow burst=9; root /run/www;"                 \
    "try_files /index.html =404; add_header X-Tokens $arg_tokens; } }"
#define SLOW "location /slow { proxy_pass http://127.0.0.1:82; }"

#define LIMIT 1000
#define RULE  "limit api 1000/month requests\n"

enum {
    CURL_TIMED_OUT = 28
};

LAB_SUITE(nginx_settle);

static struct process serve, nginx;

static void start(const char *rules, const char *http_lines, const char *server_lines)
{
    apply(rules);
    serve = start_serve();
    nginx = start_nginx(http_lines, text(NGINX_SNIPPET "%s", server_lines));
}

static void await_spent(long long units)
{
    AWAIT(strstr(get("/quota", FROM_CLIENT), text("\"api\";r=%lld;", LIMIT - units)));
}

static void assert_billed(long long units)
{
    stop(serve);
    ASSERT_TEXT(run("xdplimit usage --state-dir /run/state --json |"
                    "jq '[.usage[] | select(.rule == \"api\").units] | add'"),
                text("%lld\n", units));
}

static const char *finish(long long units)
{
    const char *log = stop_nginx(nginx);

    ASSERT_LACKS(log, "may not be settled");
    assert_billed(units);
    return log;
}

static void await_logged(const char *pattern, int count)
{
    AWAIT(strtol(attempt("grep -c '%s' /run/access.log", pattern).out, NULL, 10) == count);
}

Test(nginx_settle, a_request_costs_what_the_backend_tells)
{
    start(RULE, TOKENS,
          SITE "location /dear { xdplimit_cost 50;" PROXY "}"
               "location /free { xdplimit_cost 0;" PROXY "}"
               "location /flat { xdplimit_settle '';" PROXY "}");
    curl(HTTP "/work?tokens=30");
    await_spent(30);
    curl(HTTPS "/dear/work?tokens=5");
    await_spent(35);
    curl(HTTP "/free/work?tokens=7");
    await_spent(42);
    curl(HTTP "/work " HTTP "/work?tokens=many " HTTP "/flat/work?tokens=9");
    await_spent(45);
    curl(HTTP "/work?tokens=2000");
    await_spent(LIMIT);
    ASSERT_COUNT(status_of(curl(HTTP "/work?tokens=9")), 429);
    ASSERT_CONTAINS(finish(2045), "the value of xdplimit_settle is not a whole number");
}

Test(nginx_settle, a_failure_is_free_also_behind_an_error_page)
{
    start(RULE, "map $status $final { ~^5 0; default $upstream_http_x_tokens; }",
          "xdplimit_settle 100; error_page 500 502 /index.html; location = /index.html {}"
          "location / { set $early $final; xdplimit_settle $final; proxy_intercept_errors on;" PROXY
          "location /down { proxy_pass http://127.0.0.1:83; } }");
    ASSERT_COUNT(status_of(curl(HTTP "/work/failed?tokens=9")), 500);
    ASSERT_COUNT(status_of(curl(HTTP "/down")), 502);
    curl(HTTP "/work?tokens=5");
    await_spent(5);
    finish(5);
}

Test(nginx_settle, only_failed_logins_count)
{
    start("limit api 2/h requests per subject\n", "map $status $failed { 401 1; default 0; }",
          "auth_basic staff; auth_basic_user_file /run/passwords;"
          "xdplimit_subject $remote_user; xdplimit_settle $failed;");
    ASSERT_TEXT(curl(RIGHT_PASSWORD "'" HTTP "/?[1-9]' | grep -c 'HTTP/1.1 200'"), "9\n");
    ASSERT_TEXT(curl(WRONG_PASSWORD "'" HTTP "/?[1-9]' | grep -c 'HTTP/1.1 401'"), "2\n");
    assert_limited(curl(RIGHT_PASSWORD HTTP), 2);
    finish(2);
}

Test(nginx_settle, reaches_every_check_of_a_request)
{
    start(RULE "limit user 100/month requests per subject\nlimit app 50/month requests route app\n",
          "",
          "auth_request /auth; auth_request_set $xdplimit_subject $upstream_http_x_user;"
          "location = /auth { proxy_pass " BACKEND "/session; }"
          "location / { try_files $uri @app; }"
          "location @app { xdplimit_route app;" TOKENS PROXY "}");
    curl("-H 'X-Session: ann' " HTTP "/work?tokens=30");
    await_spent(30);

    const char *quota = get("/quota/app", FROM_OTHER "X-Subject: ann\r\n");

    ASSERT_CONTAINS(quota, "\"user\";r=70;");
    ASSERT_CONTAINS(get("/quota/app", FROM_CLIENT), "\"app\";r=20;");
    finish(30);
}

Test(nginx_settle, a_client_that_hangs_up_pays_for_the_backends_work)
{
    start(RULE, TOKENS SLOW_BACKEND, SLOW);
    run("head -c 500000 /dev/zero > /run/body");
    curl(HTTP "/slow/work?tokens=0");
    ASSERT_COUNT(curl_from(CLIENT4, "-m 1 " HTTP "/slow/work?tokens=10").status, CURL_TIMED_OUT);
    ASSERT_COUNT(curl_from(CLIENT4, "-m 1 " HTTPS "/slow/work?tokens=20").status, CURL_TIMED_OUT);
    ASSERT_COUNT(
        curl_from(CLIENT4, "-m 1 -X GET --data-binary @/run/body " HTTP "/slow/work?tokens=40")
            .status,
        CURL_TIMED_OUT);
    /* Each stream is reset, and the connection stays open for the next. */
    curl("-m 0.5 " HTTPS "/slow/work?tokens=80 " HTTPS "/slow/work?tokens=160");
    await_spent(310);
    finish(310);
}

Test(nginx_settle, a_client_that_hangs_up_before_the_backend_pays_nothing)
{
    start(RULE "limit pace 1/2s requests route queue leaky queue 2\n",
          TOKENS "xdplimit_timeout 1m;", SITE "location /queue { xdplimit_route queue;" PROXY "}");
    curl(HTTP "/queue/work?tokens=5");
    curl("-m 0.5 " HTTP "/queue/gone " HTTPS "/queue/gone");
    curl("-m 0.5 -H 'Content-Length: 99' -d a " HTTP "/gone");
    MUST(kill(serve.pid, SIGSTOP) == 0);
    curl("-m 0.5 " HTTP "/gone " HTTPS "/gone");
    MUST(kill(serve.pid, SIGCONT) == 0);
    await_logged("/gone", 5);
    await_spent(5);
    finish(5);
}

/* Returns once the backend has the request, which then takes 2 s. */
static struct process start_slow_request(void)
{
    curl(HTTP "/slow/work?tokens=1");

    const struct process slow = start_curl(CLIENT4, HTTP "/slow/work?tokens=30");

    await_spent(2);
    return slow;
}

Test(nginx_settle, a_graceful_stop_waits_for_a_daemon_that_restarts)
{
    start(RULE, TOKENS SLOW_BACKEND, SLOW);

    const struct process slow = start_slow_request();

    stop(serve);
    MUST(kill(nginx.pid, SIGQUIT) == 0);
    ASSERT_COUNT(status_of(process_finish(slow).out), 200);
    usleep(500000);
    serve = start_serve();
    ASSERT_LACKS(process_finish(nginx).err, "may not be settled");
    assert_billed(31);
}

Test(nginx_settle, a_graceful_stop_ends_though_the_daemon_stays_away)
{
    start(RULE, TOKENS SLOW_BACKEND "xdplimit_start_timeout 1s;", SLOW);

    const struct process slow = start_slow_request();

    stop(serve);
    MUST(kill(nginx.pid, SIGQUIT) == 0);
    process_finish(slow);
    ASSERT_CONTAINS(process_finish(nginx).err, "this worker ends before serve is back");
}

Test(nginx_settle, a_daemon_that_hangs_settles_once)
{
    start(RULE, TOKENS SLOW_BACKEND "xdplimit_start_timeout 1s;", SITE SLOW);

    const struct process slow = start_slow_request();

    MUST(kill(serve.pid, SIGSTOP) == 0);
    process_finish(slow);
    usleep(2500000);
    MUST(kill(serve.pid, SIGCONT) == 0);
    await_spent(31);
    usleep(500000);
    finish(31);
}

Test(nginx_settle, reloads_and_restarts_under_load_lose_and_repeat_nothing)
{
    apply("limit api 100M/month requests\n");

    AUTO_CLOSE const int fd = hold_socket();

    serve = activate(fd, "");
    nginx = start_nginx(TOKENS "xdplimit_fail closed; xdplimit_timeout 1m;", NGINX_SNIPPET SITE);

    const struct process load =
        start_curl(CLIENT4, "-o /dev/null " HTTP "/work?tokens=7; until [ -e /run/enough ]; do "
                            "curl -s -Z --parallel-max 8 '" HTTP
                            "/[1-50]/work?tokens=7' >/dev/null || true; done");

    for (int i = 0; i < 10; i++) {
        const long long before = counter("requests.admitted");

        AWAIT(counter("requests.admitted") > before + 20);
        if (i % 2) {
            stop(serve);
            serve = activate(fd, "");
        } else {
            MUST(kill(nginx.pid, SIGHUP) == 0);
        }
    }
    write_file("/run/enough", "");
    process_finish(load);
    MUST(kill(nginx.pid, SIGQUIT) == 0);
    ASSERT_LACKS(process_finish(nginx).err, "may not be settled");
    assert_billed(7 * strtol(run("grep -c '^127.0.0.1.*/work' /run/access.log"), NULL, 10));
}

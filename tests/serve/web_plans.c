/* A sold plan behind each web server, with the shipped configurations and each kind of sharing. */
#include "plans.h"
#include "web.h"

#define AS(key)     "-H 'X-Api-Key: " key "' "
#define BEARER(key) "-H 'Authorization: Bearer " key "' "
#define FORGED                                                                                     \
    "-H 'X-Customer: Rich' -H 'x-customer: Rich' -H 'X_Customer: Rich' -H 'X-Tier: gold' "
#define PASS " proxy_pass " BACKEND "; }\n"

enum {
    REDIS_PORT = 6379
};

LAB_SUITE(web_plans);

static struct process start_nginx_site(void)
{
    return start_nginx("underscores_in_headers on;", NGINX_SNIPPET
                       "location / {" PASS "location /export { xdplimit_cost 10;" PASS
                       "location = /quota { include snippets/xdplimit-quota.conf; }\n");
}

static struct process start_caddy_site(void)
{
    return start_caddy("import xdplimit\nimport xdplimit_quota\nvars /export* xdplimit_cost 10\n"
                       "reverse_proxy " BACKEND "\n");
}

static struct process start_traefik_site(void)
{
    return start_traefik(
        "  routers:\n"
        "    site: {rule: 'PathPrefix(`/`)', service: app, middlewares: [xdplimit@file]}\n"
        "    export: {rule: 'PathPrefix(`/export`)', service: app, middlewares: "
        "[xdplimit-export@file]}\n"
        "    quota: {rule: 'Path(`/quota`)', priority: 99, service: xdplimit-quota@file, "
        "middlewares: [xdplimit-quota@file]}\n");
}

static void assert_backend_saw(const char *reply, const char *customer, const char *tier)
{
    ASSERT_CONTAINS(reply, text("\r\n\r\nsite [%s] [%s]", customer, tier));
    ASSERT_LACKS(reply, "X-Customer");
}

static void assert_left(int amount)
{
    ASSERT_CONTAINS(curl(BEARER(ACME_KEY) HTTP "/quota"),
                    text("{\"customer\": \"Acme\", \"rules\": [{\"name\": \"pro\", \"limit\": 25, "
                         "\"remaining\": %d,",
                         amount));
}

static void sell_a_plan(struct process (*start_site)(void), const char *sharing)
{
    avoid_midnight();
    write_keys();
    apply(text(PAID_TIER "limit free 2/h requests not from @paid not method OPTIONS\n"
                         "limit pro 25/month requests from @paid per customer %s\n"
                         "limit writes 1/h requests method POST from @paid per key\n",
               sharing));

    const struct process web = start_site();
    const struct process redis = start_server("exec redis-server --save '' --dir /run", REDIS_PORT);
    const struct process serve =
        start_server("exec " SERVE " --redis redis://127.0.0.1", SERVE_PORT);

    AWAIT(metric("xdplimit_cluster_connected") && strstr(curl(AS(ODD_KEY) HTTP "/who"), "paid"));
    assert_backend_saw(curl(AS(ODD_KEY) HTTPS "/who"), ODD_LABEL, "paid");
    assert_backend_saw(curl("-H 'Connection: X-Customer, x-tier' " AS(ODD_KEY) HTTP "/who"),
                       ODD_LABEL, "paid");
    assert_backend_saw(curl(FORGED HTTP "/who?cost=0"), "", "");
    assert_backend_saw(curl("-X OPTIONS " HTTP "/who"), "", "");
    assert_backend_saw(curl(BEARER("unlisted") FORGED HTTPS "/who"), "", "");
    assert_limited(curl("-H 'X-Forwarded-Method: OPTIONS' " HTTP "/who"), 2);

    const char *first = curl("-d a " FORGED AS(ACME_KEY) HTTP "/who");

    assert_backend_saw(first, "Acme", "paid");
    if (start_site != start_traefik_site) {
        ASSERT_CONTAINS(first, ": \"pro\";q=25;w=2");
        ASSERT_CONTAINS(first, ", \"writes\";q=1;w=3600\r\n");
        ASSERT_CONTAINS(first, ": \"pro\";r=24;t=");
    }
    assert_limited(curl("-d a -H 'X-Forwarded-Method: GET' " AS(ACME_KEY) HTTP "/who"), 1);
    assert_left(24);
    assert_backend_saw(curl(BEARER(ROTATED_KEY) HTTPS "/export/who?cost=1"), "Acme", "paid");
    assert_backend_saw(curl_from(OTHER4, AS(ACME_KEY) HTTP "/export/who").out, "Acme", "paid");

    const char *refusal = curl(AS(ACME_KEY) HTTP "/export/who");

    ASSERT_COUNT(status_of(refusal), 429);
    ASSERT_CONTAINS(refusal, ": \"pro\";r=4;t=");
    ASSERT_TEXT(curl(AS(ACME_KEY) HTTP "/[1-5] | grep -c 'HTTP/1.1 200'"), "4\n");
    assert_left(0);
    if (strstr(sharing, "strict"))
        cr_assert(metric("xdplimit_cluster_strict_decisions_total{outcome=\"admitted\"}") > 0);
    stop(web);
    stop(serve);
    stop(redis);
    ASSERT_CONTAINS(run("xdplimit usage --state-dir /run/state --customer Acme | tr -s ' '"),
                    "Acme paid pro 7 2 25\n");
}

#define TEST_PLAN(server, name, sharing)                                                           \
    Test(web_plans, server##_##name)                                                               \
    {                                                                                              \
        sell_a_plan(start_##server##_site, sharing);                                               \
    }

TEST_PLAN(nginx, local, "")
TEST_PLAN(nginx, shared, "shared")
TEST_PLAN(nginx, strict, "shared strict")
TEST_PLAN(caddy, local, "")
TEST_PLAN(caddy, shared, "shared")
TEST_PLAN(caddy, strict, "shared strict")
TEST_PLAN(traefik, local, "")
TEST_PLAN(traefik, shared, "shared")
TEST_PLAN(traefik, strict, "shared strict")

Test(web_plans, nobody_forges_a_customer_while_the_daemon_is_down)
{
    const struct process nginx =
        start_nginx("", NGINX_SNIPPET "location / {" PASS "location /off { xdplimit off;" PASS);

    assert_backend_saw(curl(FORGED HTTP "/who"), "", "");
    assert_backend_saw(curl(FORGED HTTPS "/off/who"), "", "");
    stop_nginx(nginx);

    const struct process caddy = start_caddy_site();

    assert_backend_saw(curl(FORGED HTTP "/who"), "", "");
    stop(caddy);
}

Test(web_plans, the_module_takes_and_gives_variables)
{
    write_keys();
    apply(PAID_TIER "limit pro 25/h requests per customer\n");

    const struct process serve = start_serve();
    const struct process nginx =
        start_nginx("map $uri $xdplimit_key { default $arg_key; }",
                    NGINX_SNIPPET "set $xdplimit_cost $arg_rows; set $early $xdplimit_customer;\n"
                                  "add_header Who '$xdplimit_customer/$xdplimit_tier' always;\n"
                                  "location = /left { include snippets/xdplimit-quota.conf; }\n"
                                  "location / { try_files $uri /who; }\n"
                                  "location /who { set $xdplimit_route who;" PASS);
    const char *redirected = curl("'" HTTP "/a?rows=5&key=" ACME_KEY "'");

    assert_served(redirected, 20);
    assert_backend_saw(redirected, "Acme", "paid");
    ASSERT_CONTAINS(redirected, "Who: Acme/paid\r\n");
    ASSERT_CONTAINS(curl("'" HTTP "/who?rows=21&key=" ACME_KEY "'"), "Who: Acme/paid\r\n");
    assert_backend_saw(curl(AS(ACME_KEY) HTTP "/who"), "", "");
    ASSERT_CONTAINS(curl(HTTP "/left?key=" ROTATED_KEY), "\"remaining\": 20,");
    /* Failing open would make it free. */
    ASSERT_COUNT(status_of(curl(HTTP "/who?rows=many")), 400);
    ASSERT_COUNT(status_of(curl(text(HTTP "/who?rows=%0200d", 5))), 400);
    ASSERT_CONTAINS(stop_nginx(nginx), "$xdplimit_cost is not a whole number");
    stop(serve);
}

static long long lines_in(const char *command)
{
    return strtoll(run("%s | wc -l", command), NULL, 10);
}

static void restart_under_load(struct process (*start_site)(void))
{
    apply("limit api 1M/day requests\n");

    AUTO_CLOSE const int fd = hold_socket();
    struct process serve = activate(fd, "");
    const struct process web = start_site();
    const struct process load =
        start_curl(CLIENT4, "-o /dev/null " HTTP "; until [ -e /run/enough ]; do curl -s -Z "
                            "--parallel-max 8 -o /dev/null -w '%{http_code}\\n' '" HTTP
                            "/[1-50]'; done >/run/codes");

    for (int i = 0; i < 5; i++) {
        const long long before = counter("requests.admitted");

        AWAIT(counter("requests.admitted") > before + 20);
        stop(serve);
        /* Once for longer than the module waits for an answer. */
        usleep(i == 2 ? 1500000 : 0);
        serve = activate(fd, "");
    }
    write_file("/run/enough", "");
    process_finish(load);

    const char *log = stop(web).err;

    stop(serve);

    const long long served = lines_in("grep ^200 /run/codes") + 1;

    ASSERT_COUNT(lines_in("cat /run/codes") + 1, served);
    cr_assert(counter("requests.admitted") == served, "%lld served and %lld admitted:\n%s", served,
              counter("requests.admitted"), log);
    ASSERT_COUNT(json_integer_at(run("xdplimit usage --state-dir /run/state --json |"
                                     "jq '{units: [.usage[].units] | add}'"),
                                 "units"),
                 served);
}

Test(web_plans, a_restart_leaves_no_call_unbilled_nginx)
{
    restart_under_load(start_nginx_site);
}

Test(web_plans, a_restart_leaves_no_call_unbilled_caddy)
{
    restart_under_load(start_caddy_site);
}

Test(web_plans, a_restart_leaves_no_call_unbilled_traefik)
{
    restart_under_load(start_traefik_site);
}

Test(web_plans, listen_adds_to_the_socket_from_systemd)
{
    apply("limit api 1/h requests\n");

    const int fd = hold_socket();

    ASSERT_TEXT(stop(activate(fd, "--listen 127.0.0.1:9464")).out, "listening on 127.0.0.1:9464\n");

    struct process serve = activate(fd, "--listen 0.0.0.0:9464");

    run("curl -sf " SERVER4 ":9464/health");
    ASSERT_TEXT(stop(serve).out, "listening on 127.0.0.1:9464\nlistening on 0.0.0.0:9464\n");
    close(fd);
    serve = start_server("exec systemd-socket-activate -l 127.0.0.1:9464 " SERVE, SERVE_PORT);
    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT)), 200);
    stop(serve);
}

Test(web_plans, nginx_tells_of_a_tighter_strict_rule_from_before_the_login)
{
    apply("limit all 3/h requests shared strict\nlimit user 9/h requests per subject\n");

    const struct process redis = start_server("exec redis-server --save '' --dir /run", REDIS_PORT);
    const struct process serve =
        start_server("exec " SERVE " --redis redis://127.0.0.1", SERVE_PORT);
    const struct process nginx = start_nginx(
        "", NGINX_SNIPPET "auth_request /auth; auth_request_set $user $upstream_http_x_user;"
                          "xdplimit_subject $user; location / { proxy_pass " BACKEND "; }"
                          "location = /auth { internal; proxy_pass " BACKEND "/session; }");

    assert_served(curl("-H 'X-Session: ann' " HTTP), 2);
    assert_served(curl("-H 'X-Session: bob' " HTTP), 1);
    stop_nginx(nginx);
    stop(serve);
    stop(redis);
}

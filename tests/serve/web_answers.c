/* What clients get to read: one set of RateLimit headers, and the shipped refusals. */
#include "web.h"

#define PROXY     "proxy_pass " BACKEND ";"
#define OWN_QUOTA "'" HTTP "/own-quota?"

LAB_SUITE(web_answers);

static int count_fields(const char *reply, const char *name)
{
    const char *start = text("\n%s:", name);
    int count = 0;

    for (const char *at = reply; (at = strcasestr(at, start)); at++)
        count++;
    return count;
}

static void assert_daemons_set(const char *reply, long long remaining)
{
    static const char *const names[] = {"RateLimit", "RateLimit-Policy", "RateLimit-Limit",
                                        "RateLimit-Remaining", "RateLimit-Reset"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        cr_assert(count_fields(reply, names[i]) == 1, "expected one %s in:\n%s", names[i], reply);
    ASSERT_COUNT(header_of(reply, "RateLimit-Limit"), 9);
    ASSERT_COUNT(header_of(reply, "RateLimit-Remaining"), remaining);
    ASSERT_CONTAINS(reply, text("\"api\";r=%lld;", remaining));
    ASSERT_CONTAINS(reply, "\"api\";q=9;");
}

static void assert_backends_set(const char *reply, long long remaining)
{
    ASSERT_COUNT(count_fields(reply, "RateLimit-Limit"), 1);
    ASSERT_COUNT(header_of(reply, "RateLimit-Limit"), 77);
    ASSERT_COUNT(header_of(reply, "RateLimit-Remaining"), remaining);
    ASSERT_LACKS(reply, "\"api\"");
}

Test(web_answers, nginx_sends_the_stricter_of_two_quotas)
{
    apply("limit api 9/h requests not method PUT\n");

    const struct process serve = start_serve(),
                         nginx =
                             start_nginx("", NGINX_SNIPPET
                                         "location / {" PROXY "}"
                                         "error_page 429 /own-quota?left=0&reset=9999&retry=1;");

    assert_daemons_set(curl("-H 'X-Standing: \"app\";r=50;t=1' " OWN_QUOTA "left=50&reset=1'"), 8);
    assert_backends_set(curl(OWN_QUOTA "left=6&reset=1'"), 6);
    assert_backends_set(curl("-H 'X-Standing: \"a\";r=50;t=1, \"b\"; r=2;t=1' " OWN_QUOTA "'"), -1);
    assert_backends_set(curl("-H 'X-Standing: limit=77, remaining=1, reset=5' " OWN_QUOTA "'"), -1);
    /* With as much left, the longer wait is stricter. */
    assert_daemons_set(curl(OWN_QUOTA "left=4&reset=1'"), 4);
    assert_backends_set(curl(OWN_QUOTA "left=3&reset=9999'"), 3);
    assert_daemons_set(curl("-H 'X-Standing: ,;=, r=, r=-1' " OWN_QUOTA "left=few'"), 2);
    assert_backends_set(curl("-X PUT " OWN_QUOTA "left=50'"), 50);
    ASSERT_COUNT(header_of(curl(OWN_QUOTA "left=50&retry=7'"), "Retry-After"), 7);
    assert_served(curl(HTTP), 0);

    const char *refusal = curl(HTTP);

    assert_limited(refusal, 9);
    assert_daemons_set(refusal, 0);
    ASSERT_COUNT(count_fields(refusal, "Retry-After"), 1);
    stop_nginx(nginx);
    stop(serve);
}

Test(web_answers, caddy_sends_one_quota_and_hides_none_that_is_spent)
{
    apply("limit api 9/h requests not method PUT\n");

    const struct process serve = start_serve(),
                         caddy = start_caddy("import xdplimit\nreverse_proxy " BACKEND "\n");

    assert_daemons_set(curl("-H 'X-Standing: \"app\";r=50;t=0' " OWN_QUOTA "left=50&reset=1'"), 8);
    assert_backends_set(curl(OWN_QUOTA "left=0&reset=1'"), 0);
    assert_backends_set(curl("-H 'X-Standing: \"a\";r=50;t=1, \"b\";r=0;t=1' " OWN_QUOTA "'"), -1);
    assert_backends_set(curl("-X PUT " OWN_QUOTA "left=50'"), 50);
    curl(HTTP "/[1-5]");
    assert_daemons_set(curl(OWN_QUOTA "left=0&reset=1'"), 0);
    stop(caddy);
    stop(serve);
}

static void assert_json(const char *reply, int status, const char *error)
{
    const char *body = strstr(reply, "\r\n\r\n");

    ASSERT_COUNT(status_of(reply), status);
    ASSERT_COUNT(count_fields(reply, "Retry-After"), status == 429);
    ASSERT_COUNT(json_integer_at(body, "status"), status);
    ASSERT_TEXT(json_string_at(body, "error"), error);
    cr_assert(strcasestr(reply, "\nContent-Type: application/json\r") &&
                  strcasestr(reply, "\nAccess-Control-Allow-Origin: *\r") &&
                  strcasestr(reply, "\nAccess-Control-Expose-Headers: Retry-After, RateLimit,"),
              "a browser cannot read:\n%s", reply);
}

#define BROWSERS_POLICY "limit api 1/h requests not method OPTIONS\ndeny " OTHER4 "\n"

static void assert_browser_reads_refusals(void)
{
    assert_served(curl(HTTP), 0);
    assert_served(curl("-X OPTIONS " HTTP), -1);

    const char *refusal = curl("-H 'Origin: https://app.example' -d a=b " HTTPS "/page.html");

    assert_limited(refusal, 1);
    assert_json(refusal, 429, "too_many_requests");
    assert_json(curl("-X DELETE " HTTP), 429, "too_many_requests");
    assert_json(curl_from(OTHER4, HTTP).out, 403, "forbidden");
    ASSERT_COUNT(counter("requests.refused"), 3);
}

Test(web_answers, a_browser_can_read_a_refusal_of_nginx)
{
    apply(BROWSERS_POLICY);

    const struct process serve = start_serve(),
                         nginx = start_nginx("", NGINX_SNIPPET
                                             "include snippets/xdplimit-json.conf;"
                                             "xdplimit_fail closed; location / {" PROXY "}");

    assert_browser_reads_refusals();
    stop(serve);
    assert_json(curl(HTTP), 503, "unavailable");
    stop_nginx(nginx);
}

Test(web_answers, a_browser_can_read_a_refusal_of_caddy)
{
    apply(BROWSERS_POLICY);

    const struct process serve = start_serve(),
                         caddy = start_caddy(
                             "import xdplimit\nimport xdplimit_json\n"
                             "header /own Access-Control-Allow-Origin https://app.example\n"
                             "respond site\n");

    assert_browser_reads_refusals();
    ASSERT_CONTAINS(curl(HTTP "/own"), "Access-Control-Allow-Origin: https://app.example\r\n");
    stop(caddy);
    stop(serve);
}

#define GRPC_POLICY "limit api 1/h requests\nlimit shut 0/s requests route admin\n"

static const char *call(const char *method)
{
    return run("/usr/bin/python3 tests/serve/grpc_call.py " SERVER4 ":443 %s", method);
}

static void assert_grpc_client_reads_refusals(void)
{
    assert_served(run("curl -si " HTTP), 0);

    const char *refusal = call("/shop.Orders/List");

    ASSERT_CONTAINS(refusal, "RESOURCE_EXHAUSTED: too many requests\n");
    ASSERT_BETWEEN(header_of(refusal, "retry-after"), 3400, 3600);
    ASSERT_CONTAINS(call("/shop.Admin/Wipe"), "PERMISSION_DENIED: forbidden\n");
}

Test(web_answers, a_grpc_client_can_read_a_refusal_of_nginx)
{
    apply(GRPC_POLICY);

    const struct process serve = start_serve(),
                         nginx = start_nginx("", NGINX_SNIPPET
                                             "include snippets/xdplimit-grpc.conf;"
                                             "xdplimit_fail closed;"
                                             "location /shop.Admin { xdplimit_route admin; }");

    assert_grpc_client_reads_refusals();
    stop(serve);
    ASSERT_TEXT(call("/shop.Orders/List"), "UNAVAILABLE: unavailable\n");
    stop_nginx(nginx);
}

Test(web_answers, a_grpc_client_can_read_a_refusal_of_caddy)
{
    apply(GRPC_POLICY);

    const struct process serve = start_serve(),
                         caddy =
                             start_caddy("import xdplimit\nvars /shop.Admin* xdplimit_route admin\n"
                                         "respond site\n");

    assert_grpc_client_reads_refusals();
    stop(caddy);
    stop(serve);
}

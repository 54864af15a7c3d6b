/* xdplimit_route, xdplimit_cost and xdplimit_key hold where nginx skips a `set`. */
#include "plans.h"
#include "web.h"

#define PROXY "proxy_pass " BACKEND ";"
#define LOGIN "xdplimit_route login; xdplimit_cost 10; xdplimit_key $arg_key;"

LAB_SUITE(nginx_directives);

static struct process serve, nginx;

static void start(const char *rules, const char *http_lines, const char *server_lines)
{
    write_keys();
    apply(text(PAID_TIER "%s", rules));
    serve = start_serve();
    nginx = start_nginx(http_lines, text(NGINX_SNIPPET "%s", server_lines));
}

static void finish(void)
{
    stop_nginx(nginx);
    stop(serve);
}

/* Of five POSTs at a cost of 10, two pass a limit of 20, and the key's customer is billed. */
static void assert_login_is_limited(const char *http_lines, const char *server_lines)
{
    static const char post[] = "-d a=b '" HTTP "/login/form?key=" ACME_KEY "'";

    start("limit login 20/h requests route login per customer\n", http_lines, server_lines);
    assert_served(curl(post), 10);
    assert_served(curl(post), 0);
    for (int i = 0; i < 3; i++)
        assert_limited(curl(post), 20);
    finish();
    ASSERT_CONTAINS(run("xdplimit usage --state-dir /run/state | tr -s ' '"),
                    "Acme paid login 2 3 20\n");
}

Test(nginx_directives, hold_beside_limit_except)
{
    assert_login_is_limited("",
                            "location /login {" LOGIN "limit_except GET { allow all; }" PROXY "}");
}

Test(nginx_directives, hold_inside_limit_except)
{
    assert_login_is_limited("", "location /login { limit_except GET {" LOGIN "}" PROXY "}");
}

Test(nginx_directives, hold_in_a_nested_location)
{
    assert_login_is_limited("", "location /login {" LOGIN "location /login/form {" PROXY "} }");
}

Test(nginx_directives, hold_after_rewrite_break)
{
    assert_login_is_limited("", "location /login { rewrite ^ /app break;" LOGIN PROXY "}");
}

Test(nginx_directives, hold_inside_if)
{
    assert_login_is_limited("", "location / { if ($request_method = POST) {" LOGIN "}" PROXY "}");
}

Test(nginx_directives, are_inherited_from_the_http_block)
{
    assert_login_is_limited(LOGIN, "location / {" PROXY "}");
}

Test(nginx_directives, hold_though_the_variables_were_read_before_the_location_was_known)
{
    assert_login_is_limited("", "set $early $xdplimit_route$xdplimit_cost$xdplimit_key;"
                                "location /login {" LOGIN PROXY "}");
}

Test(nginx_directives, hold_where_a_map_gives_nothing)
{
    assert_login_is_limited("map $request_method $xdplimit_route { DELETE delete; }",
                            "location /login {" LOGIN PROXY "}");
}

Test(nginx_directives, follow_a_request_through_a_redirect_to_its_route)
{
    assert_login_is_limited(
        "", "location /login { xdplimit_cost 10; xdplimit_key $arg_key; try_files $uri /app; }"
            "location /app { xdplimit_route login;" PROXY "}");
}

Test(nginx_directives, yield_to_an_inner_one_and_to_a_set_that_runs)
{
    start("limit api 100/h requests per customer\nlimit shut 0/s requests route shut\n", "",
          "xdplimit_route shut; xdplimit_cost 10; xdplimit_key " ACME_KEY ";"
          "location /inner { xdplimit_route ''; xdplimit_cost $arg_rows;" PROXY "}"
          "location /set { set $xdplimit_route open; set $xdplimit_cost 2; xdplimit_cost 50;" PROXY
          "}"
          "location /keyless { xdplimit_route open; set $xdplimit_key '';" PROXY "}"
          "location = /quota { include snippets/xdplimit-quota.conf; }");
    ASSERT_COUNT(status_of(curl(HTTP)), 403);
    assert_served(curl(HTTP "/inner?rows=7"), 93);
    assert_served(curl(HTTP "/inner"), 92);
    assert_served(curl(HTTP "/set"), 90);
    ASSERT_CONTAINS(curl(HTTP "/keyless/who"), "site [] []");
    ASSERT_CONTAINS(curl(HTTP "/quota"), "\"limit\": 100, \"remaining\": 90,");
    finish();
}

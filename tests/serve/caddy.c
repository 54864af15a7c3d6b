/* What Caddy's order of directives makes hard. */
#include "web.h"

#define BASICAUTH(matcher) "basicauth " matcher " {\nuser " PASSWORD_HASH "\n}\n"
#define LOGIN(more)                                                                                \
    "handle /login* {\nvars xdplimit_route login\nimport xdplimit\n" more "respond site\n}\n"

LAB_SUITE(caddy);

Test(caddy, a_route_named_inside_handle_adds_only_its_own_rules)
{
    apply("limit api 5/h requests\nlimit login 2/h requests route login\n");

    const struct process serve = start_serve(),
                         caddy = start_caddy("import xdplimit\n" LOGIN("") "respond site\n");

    assert_served(curl(HTTP "/login"), 1);
    assert_served(curl(HTTPS "/login"), 0);
    assert_served(curl(HTTP), 2);
    assert_limited(curl(HTTP "/login"), 2);
    assert_served(curl(HTTP), 0);
    assert_limited(curl(HTTP "/login"), 5);
    stop(serve);
    assert_served(curl(HTTP "/login"), -1);
    stop(caddy);
}

Test(caddy, a_handle_that_alone_is_limited_meets_every_rule)
{
    apply("limit api 1/h requests\nlimit login 2/h requests route login\n");

    const struct process serve = start_serve(), caddy = start_caddy(LOGIN("") "respond site\n");

    assert_served(curl(HTTP "/login"), 0);
    assert_limited(curl(HTTP "/login"), 1);
    assert_served(curl(HTTP), -1);
    stop(caddy);
    stop(serve);
}

Test(caddy, quota_is_no_free_way_to_a_page_that_it_is_rewritten_to)
{
    apply("limit api 2/h requests\n");

    const struct process serve = start_serve(),
                         caddy = start_caddy("import xdplimit\nimport xdplimit_quota\n"
                                             "rewrite * /index.php\nrespond site\n");

    assert_served(curl(HTTP "/quota"), 1);
    assert_served(curl(HTTP "/quota"), 0);
    assert_limited(curl(HTTP "/quota"), 2);
    stop(caddy);
    stop(serve);
}

static void assert_guesses_are_limited(const char *site_lines)
{
    apply("limit login 3/h requests route login\n");

    const struct process serve = start_serve(), caddy = start_caddy(site_lines);

    assert_served(curl(RIGHT_PASSWORD HTTP "/login"), 2);
    ASSERT_COUNT(status_of(curl(WRONG_PASSWORD HTTP "/login")), 401);
    ASSERT_COUNT(status_of(curl(WRONG_PASSWORD HTTPS "/login")), 401);
    assert_limited(curl(WRONG_PASSWORD HTTP "/login"), 3);
    assert_limited(curl(RIGHT_PASSWORD HTTP "/login"), 3);
    stop(serve);
    ASSERT_COUNT(status_of(curl(WRONG_PASSWORD HTTP "/login")), 401);
    stop(caddy);
}

Test(caddy, wrong_passwords_count_in_a_site)
{
    assert_guesses_are_limited(
        BASICAUTH("/login*") "import xdplimit\nvars /login* xdplimit_route login\nrespond site\n");
}

Test(caddy, wrong_passwords_count_inside_handle)
{
    assert_guesses_are_limited("import xdplimit\n" LOGIN(BASICAUTH("*")));
}

/* A kept connection may lead to the backend instead, whose 200 would then admit a request. */
Test(caddy, keeps_no_connection_to_the_daemon_and_so_bills_every_request)
{
    apply("limit api 1M/h requests\n");

    const struct process serve = start_serve(),
                         caddy = start_caddy("import xdplimit\nreverse_proxy " BACKEND "\n");

    ASSERT_TEXT(curl("-Z --parallel-immediate --parallel-max 16 '" HTTP
                     "/[1-500]' | grep -c 'HTTP/1.1 200'"),
                "500\n");
    ASSERT_COUNT(counter("requests.admitted"), 500);
    AWAIT(!*run("ss -Htn state established dport = :%d", SERVE_PORT));
    stop(caddy);
    stop(serve);
}

Test(caddy, only_the_site_names_a_subject)
{
    apply("limit user 2/h requests per subject\n");

    const struct process serve = start_serve(),
                         caddy = start_caddy("import xdplimit\nimport xdplimit_quota\n"
                                             "@named query user=*\n"
                                             "vars @named xdplimit_subject {query.user}\n"
                                             "respond site\n");

    assert_served(curl(HTTP "/?user=ann"), 1);
    assert_served(curl_from(OTHER4, "-H 'Connection: X-Subject' " HTTP "/?user=ann").out, 0);
    assert_limited(curl("-H 'X-Subject: bob' " HTTP "/?user=ann"), 2);
    assert_served(curl("-H 'X-Subject: ann' " HTTP), 1);
    assert_served(curl_from(OTHER4, HTTP).out, 1);
    ASSERT_LACKS(curl(HTTP "/?user=a%0D%0Ab"), "\r\n\r\nsite");
    ASSERT_CONTAINS(curl(HTTP "/quota?user=ann"), "\"remaining\": 0,");
    ASSERT_CONTAINS(curl("-H 'X-Subject: ann' " HTTP "/quota"), "\"remaining\": 1,");
    stop(caddy);
    stop(serve);
}

Test(caddy, a_route_counts_the_user_that_has_logged_in)
{
    apply("limit all 9/h requests\nlimit user 2/h requests route user per subject\n");

    const struct process serve = start_serve(),
                         caddy = start_caddy("import xdplimit\nroute {\n" BASICAUTH(
                             "*") "vars xdplimit_route user\n"
                                  "vars xdplimit_subject {http.auth.user.id}\n"
                                  "import xdplimit\nrespond site\n}\n");

    ASSERT_COUNT(status_of(curl(WRONG_PASSWORD HTTP)), 401);
    assert_served(curl(RIGHT_PASSWORD HTTP), 1);
    assert_served(curl_from(OTHER4, RIGHT_PASSWORD HTTP).out, 0);
    assert_limited(curl(RIGHT_PASSWORD HTTP), 2);
    ASSERT_COUNT(header_of(get("/quota", FROM_CLIENT), "RateLimit-Remaining"), 6);
    stop(caddy);
    stop(serve);
}

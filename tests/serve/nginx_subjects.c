/* xdplimit_subject, and subjects and keys that auth_request gives. */
#include "plans.h"
#include "web.h"

#define PROXY    "proxy_pass " BACKEND ";"
#define SITE     "location / {" PROXY "}"
#define QUOTA    "location = /quota { include snippets/xdplimit-quota.conf; }"
#define AUTH     "auth_request /auth;"
#define SET_USER "auth_request_set $user $upstream_http_x_user;"
#define AS(user) "-H 'X-Session: " user "' "

#define RULES "limit all 100/h requests\nlimit user 2/h requests per subject\n"

LAB_SUITE(nginx_subjects);

static struct process serve, nginx;

/* The subrequest reads the variables while they are still empty, and shares them. */
static void start(const char *rules, const char *http_lines, const char *server_lines)
{
    write_keys();
    apply(text(PAID_TIER "%s", rules));
    serve = start_serve();
    nginx = start_nginx(http_lines,
                        text(NGINX_SNIPPET "location = /auth { internal; proxy_pass " BACKEND
                                           "/session; proxy_set_header X-Early"
                                           " $xdplimit_subject$xdplimit_key; } %s",
                             server_lines));
}

static void finish(void)
{
    stop_nginx(nginx);
    stop(serve);
}

Test(nginx_subjects, a_subject_has_one_budget_from_any_address)
{
    start(RULES, "", "xdplimit_subject $arg_user;" SITE QUOTA);
    assert_served(curl(HTTP "/?user=ann"), 1);
    assert_served(curl_from(OTHER4, HTTP "/?user=ann").out, 0);
    assert_limited(curl("-H 'X-Subject: bob' " HTTP "/?user=ann"), 2);
    assert_served(curl(HTTP "/?user=bob"), 1);
    assert_served(curl("-H 'X-Subject: ann' " HTTP), 1);
    assert_served(curl(text(HTTP "/?user=%sa", repeated("%25", 2000))), 1);
    assert_served(curl(text(HTTP "/?user=%sb", repeated("%25", 2000))), 0);
    ASSERT_CONTAINS(curl(HTTP "/quota?user=ann"), "\"limit\": 2, \"remaining\": 0,");
    ASSERT_CONTAINS(curl("-H 'X-Subject: ann' " HTTP "/quota"), "\"limit\": 2, \"remaining\": 1,");
    finish();
}

Test(nginx_subjects, a_line_break_in_a_value_does_not_reach_the_daemon)
{
    start(RULES, "", "xdplimit_subject $remote_user; xdplimit_key $remote_user;" QUOTA);
    ASSERT_CONTAINS(
        curl("-H \"Authorization: Basic $(printf 'a\\r\\nbroken:' | base64)\" " HTTP "/quota"),
        "\"limit\": 2, \"remaining\": 2,");
    finish();
}

static void assert_users_are_limited(const char *http_lines, const char *server_lines)
{
    start(RULES, http_lines, text(AUTH QUOTA "%s", server_lines));

    const char *first = curl(AS("ann") HTTP);

    assert_served(first, 1);
    ASSERT_CONTAINS(first, "\"all\";r=99;");
    assert_served(curl_from(OTHER4, AS("ann") HTTPS).out, 0);
    assert_limited(curl(AS("ann") HTTP), 2);
    assert_served(curl(AS("bob") HTTPS), 1);
    ASSERT_COUNT(status_of(curl(HTTP)), 401);
    ASSERT_CONTAINS(curl(AS("ann") HTTP "/quota"), "\"limit\": 2, \"remaining\": 0,");
    /* The refusal costs nothing, and the failed login counts. */
    AWAIT(strstr(curl(AS("bob") HTTP "/quota"), "\"limit\": 100, \"remaining\": 97,"));
    finish();
}

Test(nginx_subjects, comes_from_auth_request)
{
    assert_users_are_limited("", SET_USER "xdplimit_subject $user;" SITE);
}

Test(nginx_subjects, comes_from_auth_request_set_itself)
{
    assert_users_are_limited("", "auth_request_set $xdplimit_subject $upstream_http_x_user;" SITE);
}

Test(nginx_subjects, comes_through_maps_that_were_read_too_early)
{
    assert_users_are_limited("map $user $name { default $user; } map $name $who { default $name; }",
                             SET_USER "set $user nobody; set $early $who; set $tenant acme;"
                                      "xdplimit_subject $tenant:$who;" SITE);
}

Test(nginx_subjects, comes_from_a_map_of_the_variable_itself)
{
    assert_users_are_limited("map $user $xdplimit_subject { ~^(?<name>.+)$ $name; }",
                             SET_USER SITE);
}

Test(nginx_subjects, is_charged_once_through_redirects)
{
    assert_users_are_limited("", SET_USER
                             "xdplimit_subject $user;"
                             "location / { try_files /missing @next; }"
                             "location @next { error_page 404 = @app; try_files /no =404; }"
                             "location @app { xdplimit_route app;" PROXY "}");
}

static void assert_key_is_late(const char *lines)
{
    start(
        "limit free 1/h requests not from @paid\nlimit pro 2/h requests from @paid per customer\n",
        "", text(AUTH "%s" SITE QUOTA, lines));
    assert_served(curl(AS("stranger") "-H 'X-Api-Key: " ACME_KEY "' " HTTP), 0);
    assert_limited(curl(AS("stranger") HTTP), 1);
    ASSERT_CONTAINS(curl(AS(ACME_KEY) HTTP "/who"), "site [Acme] [paid]");
    assert_served(curl(AS(ROTATED_KEY) HTTP), 0);
    assert_limited(curl(AS(ACME_KEY) HTTP), 2);
    ASSERT_CONTAINS(curl(AS(ACME_KEY) HTTP "/quota"), "\"customer\": \"Acme\"");
    finish();
}

Test(nginx_subjects, a_key_comes_from_auth_request)
{
    assert_key_is_late("auth_request_set $key $upstream_http_x_key; xdplimit_key $key;");
}

Test(nginx_subjects, a_key_comes_from_auth_request_set_itself)
{
    assert_key_is_late("auth_request_set $xdplimit_key $upstream_http_x_key;");
}

Test(nginx_subjects, guesses_are_limited_before_auth_request)
{
    start("limit all 2/h requests\nlimit user 9/h requests per subject\n", "",
          AUTH SET_USER "xdplimit_subject $user;" SITE);
    ASSERT_COUNT(status_of(curl(HTTP)), 401);
    ASSERT_COUNT(status_of(curl(HTTP)), 401);
    assert_limited(curl(AS("ann") HTTP), 2);
    ASSERT_TEXT(run("grep -c /session /run/access.log"), "2\n");
    finish();
}

Test(nginx_subjects, one_that_needs_no_auth_request_counts_guesses)
{
    start(RULES, "", AUTH SET_USER "xdplimit_subject $remote_user;" SITE);
    ASSERT_COUNT(status_of(curl(WRONG_PASSWORD HTTP)), 401);
    ASSERT_COUNT(status_of(curl_from(OTHER4, WRONG_PASSWORD HTTP).out), 401);
    assert_limited(curl(RIGHT_PASSWORD AS("ann") HTTP), 2);
    finish();
}

Test(nginx_subjects, a_request_that_gets_past_auth_request_counts_by_address)
{
    start(RULES, "",
          "location /any { satisfy any; allow all;" AUTH SET_USER "xdplimit_subject $user;" PROXY
          "}"
          "location / {" AUTH SET_USER "xdplimit_subject $user; error_page 401 = @guest;" PROXY "}"
          "location @guest {" PROXY "}");
    assert_served(curl(AS("ann") HTTP "/any"), 1);
    assert_served(curl(HTTP), 0);
    assert_limited(curl(HTTP), 2);
    assert_limited(curl(HTTP "/any"), 2);
    assert_served(curl(AS("ann") HTTP), 1);
    finish();
}

Test(nginx_subjects, auth_request_stays_in_force_with_no_daemon)
{
    start(RULES, "",
          AUTH SET_USER "xdplimit_subject $user;" SITE
                        "location /closed { xdplimit_fail closed; }");
    stop(serve);
    assert_served(curl(AS("ann") HTTP), -1);
    ASSERT_COUNT(status_of(curl(HTTP)), 401);
    ASSERT_COUNT(status_of(curl(AS("ann") HTTP "/closed")), 503);
    stop_nginx(nginx);
}

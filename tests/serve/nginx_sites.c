/* The module in the configurations that sites have: it adds a limit, and changes nothing else. */
#include "web.h"

#define PASSWORDS "auth_basic staff; auth_basic_user_file /run/passwords;\n"
#define PROXY     "proxy_pass " BACKEND ";"
#define ASK_NO    "location = /ask-no { internal; proxy_pass " BACKEND "/no; }\n"
#define ASK_YES   "location = /ask-yes { internal; proxy_pass " BACKEND "/yes; }\n"

LAB_SUITE(nginx_sites);

static struct process serve, nginx;

static void start(const char *policy, const char *http_lines, const char *server_lines)
{
    apply(policy);
    serve = start_serve();
    nginx = start_nginx(http_lines, server_lines);
}

static void finish(void)
{
    stop_nginx(nginx);
    stop(serve);
}

static void assert_status(const char *reply, int status, long long remaining)
{
    cr_assert(status_of(reply) == status && header_of(reply, "RateLimit-Remaining") == remaining,
              "expected %d with %lld left, not:\n%s", status, remaining, reply);
}

Test(nginx_sites, satisfy_any_lets_no_stranger_in_with_the_daemon_up_or_down)
{
    start("limit api 2/h requests\n", "",
          NGINX_SNIPPET "satisfy any; allow " OTHER4 "; deny all;" PASSWORDS);
    assert_status(curl(HTTP), 401, 1);
    assert_served(curl(RIGHT_PASSWORD HTTP), 0);
    assert_limited(curl(RIGHT_PASSWORD HTTP), 2);
    assert_served(curl_from(OTHER4, HTTP).out, 1);
    assert_served(curl_from(OTHER4, HTTPS).out, 0);
    assert_limited(curl_from(OTHER4, HTTP).out, 2);
    stop(serve);
    assert_status(curl(HTTP), 401, -1);
    assert_status(curl(WRONG_PASSWORD HTTPS), 401, -1);
    assert_served(curl(RIGHT_PASSWORD HTTP), -1);
    assert_served(curl_from(OTHER4, HTTP).out, -1);
    stop_nginx(nginx);
}

Test(nginx_sites, an_auth_request_of_the_http_block_stays_in_force)
{
    start("limit api 2/h requests\n", "auth_request /ask-no;", NGINX_SNIPPET ASK_NO);
    assert_status(curl(HTTP), 401, 1);
    assert_status(curl(HTTPS), 401, 0);
    assert_limited(curl(HTTP), 2);
    finish();
}

Test(nginx_sites, a_location_with_its_own_auth_request_is_limited)
{
    start("limit api 2/h requests\n", "",
          NGINX_SNIPPET ASK_NO ASK_YES "location /open { auth_request /ask-yes;" PROXY "}\n"
                                       "location /shut { auth_request /ask-no;" PROXY "}\n");
    assert_served(curl(HTTP "/open"), 1);
    assert_status(curl(HTTP "/shut"), 401, 0);
    assert_limited(curl(HTTP "/open"), 2);
    assert_limited(curl(HTTP "/shut"), 2);
    finish();
}

Test(nginx_sites, add_header_and_error_page_are_inherited_as_before)
{
    start("limit api 3/h requests\n",
          "add_header Strict-Transport-Security max-age=60 always; error_page 403 404 /index.html;",
          NGINX_SNIPPET "location /private { deny all; }\n"
                        "location /own { add_header X-Own 1 always; error_page 500 /;" PROXY "}\n");

    const char *missing = curl(HTTP "/missing"), *private = curl(HTTPS "/private");

    assert_status(missing, 404, 2);
    assert_status(private, 403, 1);
    ASSERT_CONTAINS(missing, "\r\n\r\nsite");
    ASSERT_CONTAINS(private, "\r\n\r\nsite");
    ASSERT_CONTAINS(missing, "max-age=60");
    assert_served(curl(HTTP "/own"), 0);
    assert_limited(curl(HTTP "/own"), 3);
    ASSERT_COUNT(header_of(curl(HTTP "/own"), "X-Own"), 1);
    ASSERT_CONTAINS(curl(HTTP), "max-age=60");
    finish();
}

Test(nginx_sites, password_guesses_are_limited)
{
    start("limit login 2/h requests route login\n", "",
          NGINX_SNIPPET "location /login { set $xdplimit_route login;" PASSWORDS PROXY "}\n");
    assert_status(curl(WRONG_PASSWORD HTTP "/login"), 401, 1);
    assert_status(curl(WRONG_PASSWORD HTTPS "/login"), 401, 0);
    assert_limited(curl(WRONG_PASSWORD HTTP "/login"), 2);
    assert_limited(curl(RIGHT_PASSWORD HTTP "/login"), 2);
    assert_served(curl(HTTP), -1);
    finish();
}

Test(nginx_sites, an_error_page_behind_the_password_tells_nothing_of_a_guess)
{
    static const char *const guesses[] = {"", WRONG_PASSWORD, RIGHT_PASSWORD};

    start("limit api 1/h requests\n", "recursive_error_pages on;",
          NGINX_SNIPPET PASSWORDS "error_page 429 /index.html;\n"
                                  "location = /index.html { xdplimit off; }\n");
    assert_served(curl(RIGHT_PASSWORD HTTP), 0);
    for (size_t i = 0; i < 2 * ARRAY_SIZE(guesses); i++) {
        const struct outcome outcome =
            curl_from(CLIENT4, text("%s%s", guesses[i / 2], i % 2 ? HTTP : HTTPS));

        ASSERT_COUNT(outcome.status, 0);
        assert_limited(outcome.out, 1);
        ASSERT_CONTAINS(outcome.out, "<title>429 Too Many Requests");
        cr_assert(!strcasestr(outcome.out, "WWW-Authenticate"));
    }
    finish();
}

Test(nginx_sites, a_request_is_charged_once_however_it_is_redirected)
{
    start("limit api 6/h requests\n", "",
          NGINX_SNIPPET "location /named { try_files $uri @app; }\n"
                        "location @app {" PROXY "}\n"
                        "location /error { error_page 404 = @app; }\n"
                        "location /rewritten { rewrite ^ /named last; }\n"
                        "location /mirrored { mirror /named;" PROXY "}\n"
                        "location /accel { proxy_pass http://127.0.0.1:82; }\n"
                        "} server { listen 82; add_header X-Accel-Redirect /named; return 200;");
    assert_served(curl(HTTP "/"), 5);
    assert_served(curl(HTTP "/named"), 4);
    assert_served(curl(HTTPS "/error"), 3);
    assert_served(curl(HTTP "/rewritten"), 2);
    assert_served(curl(HTTP "/mirrored"), 1);
    assert_served(curl(HTTP "/accel"), 0);
    assert_limited(curl(HTTP "/named"), 6);
    ASSERT_COUNT(counter("requests.admitted"), 6);
    finish();
}

Test(nginx_sites, a_route_named_after_a_redirect_adds_only_its_own_rules)
{
    start("limit api 4/h requests\nlimit app 1/h requests route app\n", "",
          NGINX_SNIPPET "location / { try_files $uri @app; }\n"
                        "location @app { set $xdplimit_route app;" PROXY "}\n");
    assert_served(curl(HTTP "/page"), 0);
    assert_served(curl(HTTP "/index.html"), 2);
    assert_limited(curl(HTTP "/page"), 1);
    assert_served(curl(HTTP "/index.html"), 0);
    finish();
}

Test(nginx_sites, a_server_level_rewrite_is_no_way_round)
{
    start("limit api 2/h requests\n", "", NGINX_SNIPPET "rewrite ^ /index.html last;");
    assert_served(curl(HTTP "/a"), 1);
    assert_served(curl(HTTPS "/b"), 0);
    assert_limited(curl(HTTP "/c"), 2);
    finish();
}

Test(nginx_sites, the_sites_error_page_429_is_shown)
{
    start("limit api 1/h requests\n", "error_page 429 /slow.html;",
          NGINX_SNIPPET "location /api { error_page 429 = @json; }\n"
                        "location @json { return 429 '{\"error\": \"slow\"}'; }\n");
    write_file("/run/www/slow.html", "slow down");
    assert_served(curl(HTTP), 0);

    const char *page = curl(HTTP), *json = curl("-d a=b " HTTPS "/api");

    assert_limited(page, 1);
    assert_limited(json, 1);
    ASSERT_CONTAINS(page, "\r\n\r\nslow down");
    ASSERT_CONTAINS(json, "\r\n\r\n{\"error\"");
    ASSERT_COUNT(counter("requests.refused"), 2);
    finish();
}

Test(nginx_sites, a_client_on_a_unix_socket_is_this_host_or_whom_realip_names)
{
    static const char local[] = "curl -si --unix-socket /run/nginx.sock http://lab/";

    start("limit api 1/h requests\n", "", NGINX_SNIPPET "set_real_ip_from unix:;");
    assert_served(run("%s", local), 0);
    assert_limited(run("%s", local), 1);
    assert_served(run("%s -H 'X-Real-IP: " CLIENT4 "'", local), 0);
    assert_limited(curl(HTTP), 1);
    finish();
}

/* In a location, realip acts in the module's own phase. */
Test(nginx_sites, behind_a_cdn_each_visitor_has_a_quota)
{
    start("limit api 1/h requests\n", "",
          NGINX_SNIPPET "location / { set_real_ip_from " GATEWAY4 ";"
                        "real_ip_header X-Forwarded-For; }");
    assert_served(curl_from(GATEWAY4, "-H 'X-Forwarded-For: 192.0.2.1' " HTTP).out, 0);
    assert_served(curl_from(GATEWAY4, "-H 'X-Forwarded-For: " GATEWAY6 "' " HTTP).out, 0);
    assert_limited(curl_from(GATEWAY4, "-H 'X-Forwarded-For: 192.0.2.3, 192.0.2.1' " HTTP).out, 1);
    assert_limited(curl_from(GATEWAY6, "-g http://[" SERVER6 "]").out, 1);
    finish();
}

Test(nginx_sites, the_directive_works_at_any_level_and_a_map_can_name_routes)
{
    start("limit api 3/h requests\nlimit shut 0/s requests route delete\n",
          "xdplimit on; map $request_method $xdplimit_route { DELETE delete; }",
          "location /free { xdplimit off; if ($arg_paid) { xdplimit on; }" PROXY "}\n"
          "location /read { limit_except GET { allow all; }" PROXY "}\n");
    assert_served(curl(HTTP), 2);
    assert_served(curl(HTTP "/free"), -1);
    assert_served(curl(HTTP "/free?paid=1"), 1);
    ASSERT_COUNT(status_of(curl("-X DELETE " HTTP "/read")), 403);
    assert_served(curl("-d a=b " HTTP "/read"), 0);
    finish();
}

Test(nginx_sites, no_key_or_route_gets_a_request_past_unjudged)
{
    start("limit api 1/h requests\n", "large_client_header_buffers 4 64k;",
          NGINX_SNIPPET "set $xdplimit_route $uri;");
    assert_served(curl(HTTP), 0);
    assert_limited(curl(text("-H 'X-Api-Key: %s' " HTTP, repeated("%&", 15000))), 1);
    assert_limited(curl("-H 'X-Api-Key: a&address=" OTHER4 "&only=route' " HTTP), 1);
    assert_limited(curl(HTTP "/a%0Aaddress=" OTHER4 "%26only=route"), 1);
    assert_limited(curl(text(HTTP "/%s", repeated("%FF", 9000))), 1);
    ASSERT_COUNT(metric("xdplimit_bad_checks_total"), 0);
    finish();
}

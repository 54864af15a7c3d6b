/* What the shipped configurations of nginx and Caddy both do. */
#include "web.h"

LAB_SUITE(web);

static struct process start_web_server(const char *name)
{
    if (strcmp(name, "caddy") == 0)
        return start_caddy("import xdplimit\n"
                           "vars /admin* xdplimit_route admin\n"
                           "handle /upload {\n"
                           "respond site\n"
                           "}\n"
                           "handle {\n"
                           "root * /run/www\n"
                           "try_files {path} /index.html\n"
                           "file_server\n"
                           "}\n");
    return start_nginx("", NGINX_SNIPPET
                       "location / { try_files $uri $uri/ /index.html; }\n"
                       "location /admin { xdplimit_route admin; try_files $uri /index.html; }\n"
                       "location /upload { client_max_body_size 3m; proxy_pass " BACKEND "; }\n");
}

#define TEST_ON_BOTH_SERVERS(name)                                                                 \
    static void web_##name(const char *server);                                                    \
    Test(web, name##_nginx)                                                                        \
    {                                                                                              \
        web_##name("nginx");                                                                       \
    }                                                                                              \
    Test(web, name##_caddy)                                                                        \
    {                                                                                              \
        web_##name("caddy");                                                                       \
    }                                                                                              \
    static void web_##name(const char *server)

TEST_ON_BOTH_SERVERS(each_request_is_charged_once_to_its_true_address)
{
    apply("allow " SERVER4 "\nlimit api 6/h requests\n");

    const struct process serve = start_serve(), web = start_web_server(server);

    assert_served(curl(HTTP "/"), 5);
    assert_served(curl(HTTPS "/no/such/page"), 4);
    assert_served(curl("-H 'X-Real-IP: " SERVER4 "' -H 'X-Request-Id: a' " HTTP), 3);
    assert_served(curl("-H 'X-Forwarded-For: " SERVER4 "' -H 'X-Request-Id: a' " HTTP), 2);
    assert_served(curl("-H 'Connection: X-Real-IP' -H 'X-Request-Id: a' " HTTP), 1);
    run("head -c 1500000 /dev/zero > /run/body");
    assert_served(curl("-H Expect: --data-binary @/run/body " HTTP "/upload"), 0);
    assert_limited(curl("-H 'X-Real-IP: " OTHER4 "' '" HTTP "/?deny=403'"), 6);
    assert_limited(curl("-d a=b " HTTPS "/upload"), 6);
    ASSERT_LACKS(curl(text("-H 'X-Api-Key: %030000d' " HTTP, 0)), "\r\n\r\nsite");
    assert_served(curl_from(OTHER4, HTTP).out, 5);
    stop(web);
    stop(serve);
}

TEST_ON_BOTH_SERVERS(limits_hold_within_one_tls_connection)
{
    apply("limit api 2/h requests\n");

    const struct process serve = start_serve(), web = start_web_server(server);
    const char *replies = curl("-w '<%{http_code} %{num_connects}>' '" HTTPS "/?[1-30]' | "
                               "grep -o '<[0-9]* [0-9]>' | uniq -c | tr -s ' \\n' ' '");

    ASSERT_TEXT(replies, " 1 <200 1> 1 <200 0> 28 <429 0> ");
    /* Refusals must not cost the web server its connections to the daemon. */
    ASSERT_BETWEEN(strtol(run("ss -Htn state time-wait dport = 9464 | wc -l"), NULL, 10), 0, 20);
    stop(web);
    stop(serve);
}

TEST_ON_BOTH_SERVERS(routes_keys_and_denials)
{
    write_file("/run/keys.txt", "staff-key-0123456789 ops\n");
    apply("deny " OTHER4 "\ntier staff keys keys.txt\n"
          "limit shut 0/s requests route admin not from @staff\n"
          "limit admin 2/h requests route admin from @staff per key\n");

    const struct process serve = start_serve(), web = start_web_server(server);
    const char *closed = curl(HTTP "/admin"), *unjudged = curl(HTTP), *secure = curl(HTTPS);

    ASSERT_COUNT(status_of(closed), 403);
    ASSERT_COUNT(header_of(closed, "Retry-After"), -1);
    ASSERT_COUNT(status_of(curl_from(OTHER4, HTTP).out), 403);
    assert_served(unjudged, -1);
    assert_served(secure, -1);
    ASSERT_LACKS(unjudged, "\n:");
    ASSERT_LACKS(unjudged, "{");
    assert_served(curl("-H 'X-Api-Key: staff-key-0123456789' " HTTP "/admin"), 1);
    assert_served(curl("-H 'X-Api-Key: staff-key-0123456789' " HTTP "/admin/users"), 0);
    stop(web);
    stop(serve);
}

TEST_ON_BOTH_SERVERS(the_site_outlives_the_daemon_and_the_limiter)
{
    const struct process web = start_web_server(server);

    assert_served(curl(HTTP), -1);
    apply("limit api 1/h requests\n");

    struct process serve = start_serve();

    AWAIT(status_of(curl(HTTP)) == 429);
    stop(serve);
    assert_served(curl("-d a=b " HTTP "/upload"), -1);
    assert_served(curl(HTTPS "/no/such/page"), -1);
    serve = start_serve();
    AWAIT(header_of(curl(HTTP), "RateLimit-Limit") == 1);
    assert_limited(curl(HTTP), 1);
    run("xdplimit unload");
    AWAIT(metric("xdplimit_loaded") == 0);
    assert_served(curl(HTTP), -1);
    stop(web);
    stop(serve);
}

TEST_ON_BOTH_SERVERS(hammering_ends_in_drops_at_xdp)
{
    enum {
        CURL_TIMED_OUT = 28
    };

    attach_with("native", "limit api 1/h requests ban 1h all after 3\n");

    const struct process serve = start_serve(), web = start_web_server(server);

    assert_served(curl(HTTP), 0);
    assert_limited(curl(HTTP), 1);
    assert_limited(curl(HTTP), 1);
    ASSERT_COUNT(counter("dropped.packets"), 0);
    /* The ban may cut off the answer to the request that earns it. */
    AWAIT(curl("-m 2 " HTTP) && strstr(run("xdplimit bans"), CLIENT4));
    ASSERT_COUNT(curl_from(CLIENT4, "-m 1 " HTTP).status, CURL_TIMED_OUT);
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4), 0);
    cr_assert(counter("reasons.ban.packets") > 3);
    assert_served(curl_from(OTHER4, HTTP).out, 0);
    stop(web);
    stop(serve);
}

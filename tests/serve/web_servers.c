/* The shipped configurations in Debian's nginx and Caddy, as curl sees them from the peer. */
#include "client.h"

#define HTTP  "http://" SERVER4
#define HTTPS "https://" SERVER4

LAB_SUITE(web);

static const char nginx_conf[] =
    "daemon off; master_process off; user root; pid /run/nginx.pid;\n"
    "events {}\n"
    "http {\n"
    "  access_log off; client_body_temp_path /run/t; proxy_temp_path /run/t;\n"
    "  fastcgi_temp_path /run/t; uwsgi_temp_path /run/t; scgi_temp_path /run/t;\n"
    "  include xdplimit-http.conf;\n"
    "  server {\n"
    "    listen 80; listen 443 ssl; ssl_certificate tls.crt; ssl_certificate_key tls.key;\n"
    "    set_real_ip_from " GATEWAY4 "; real_ip_header X-Forwarded-For;\n"
    "    include xdplimit.conf;\n"
    "    root /run/www;\n"
    "    location / { try_files $uri $uri/ /index.html; }\n"
    "    location /admin { set $xdplimit_route admin; try_files $uri /index.html; }\n"
    "    location /upload { client_max_body_size 3m; proxy_pass http://127.0.0.1:81; }\n"
    "  }\n"
    "  server { listen 81; client_max_body_size 0; return 200 site; }\n"
    "}\n";

static const char caddyfile[] = "{\n"
                                "\tadmin off\n"
                                "\tauto_https off\n"
                                "}\n"
                                "import xdplimit.caddy\n"
                                "(site) {\n"
                                "\timport xdplimit\n"
                                "\tvars /admin* xdplimit_route admin\n"
                                "\thandle /upload {\n"
                                "\t\trespond site\n"
                                "\t}\n"
                                "\thandle {\n"
                                "\t\troot * /run/www\n"
                                "\t\ttry_files {path} /index.html\n"
                                "\t\tfile_server\n"
                                "\t}\n"
                                "}\n"
                                "http://:80 {\n"
                                "\timport site\n"
                                "}\n"
                                "https://" SERVER4 " {\n"
                                "\ttls /run/tls.crt /run/tls.key\n"
                                "\timport site\n"
                                "}\n";

static struct process start_web_server(const char *name)
{
    write_file("/etc/passwd", "root:x:0:0::/run:/bin/sh\n");
    write_file("/etc/group", "root:x:0:\n");
    write_file("/run/nginx.conf", nginx_conf);
    write_file("/run/Caddyfile", caddyfile);
    run("cp packaging/nginx/* packaging/caddy/* /run; cd /run; mkdir www; echo site > "
        "www/index.html;"
        "openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
        "-subj /CN=lab -addext subjectAltName=IP:" SERVER4 " -keyout tls.key -out tls.crt");

    const struct process server = start_server(
        strcmp(name, "nginx") == 0 ? "exec nginx -e stderr -c /run/nginx.conf"
                                   : "HOME=/run exec caddy run --config /run/Caddyfile",
        80);

    AWAIT(attempt("curl -s --cacert /run/tls.crt " HTTPS " --interface " SERVER4).status == 0);
    return server;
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

static struct outcome curl_from(const char *address, const char *arguments)
{
    lab_enter(HOST_PEER);

    const struct outcome outcome =
        attempt("curl -si --cacert /run/tls.crt --interface %s %s", address, arguments);

    lab_enter(HOST_SERVER);
    return outcome;
}

static const char *curl(const char *arguments)
{
    return curl_from(CLIENT4, arguments).out;
}

static void assert_served(const char *reply, long long remaining)
{
    cr_assert(status_of(reply) == 200 && header_of(reply, "RateLimit-Remaining") == remaining &&
                  strstr(reply, "\r\n\r\nsite") && header_of(reply, "Retry-After") < 0,
              "expected the site with %lld left, not:\n%s", remaining, reply);
}

static void assert_limited(const char *reply, long long limit)
{
    cr_assert(status_of(reply) == 429 && header_of(reply, "RateLimit-Limit") == limit &&
                  header_of(reply, "RateLimit-Remaining") == 0 &&
                  header_of(reply, "Retry-After") > 3400 &&
                  header_of(reply, "RateLimit-Reset") == header_of(reply, "Retry-After"),
              "expected a 429 with its headers, not:\n%s", reply);
}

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

Test(web, behind_a_cdn_each_visitor_has_a_quota_nginx)
{
    apply("limit api 1/h requests\n");

    const struct process serve = start_serve(), web = start_web_server("nginx");

    assert_served(curl_from(GATEWAY4, "-H 'X-Forwarded-For: 192.0.2.1' " HTTP).out, 0);
    assert_served(curl_from(GATEWAY4, "-H 'X-Forwarded-For: 192.0.2.2' " HTTP).out, 0);
    assert_limited(curl_from(GATEWAY4, "-H 'X-Forwarded-For: 192.0.2.3, 192.0.2.1' " HTTP).out, 1);
    stop(web);
    stop(serve);
}

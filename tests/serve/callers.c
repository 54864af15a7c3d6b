/* Which callers the daemon believes. */
#include "web.h"

#include <signal.h>
#include <sys/fsuid.h>

#define REFUSED    "xdplimit_refused_callers_total"
#define EVERYWHERE "exec " SERVE " --listen [::]:9464"

enum {
    STRANGER = 1234 /* "ann", where a web server runs */
};

LAB_SUITE(callers);

static const char *ask_as(uid_t user, const char *arguments)
{
    return run("setpriv --reuid %1$u --regid %1$u --clear-groups curl -sig -H 'X-Real-IP: " CLIENT4
               "' %2$s",
               user, arguments);
}

static int check_as(uid_t user)
{
    return status_of(ask_as(user, "127.0.0.1:9464/check"));
}

static void assert_not_believed(const char *reply)
{
    ASSERT_COUNT(status_of(reply), 403);
    ASSERT_CONTAINS(reply, "give 'xdplimit serve' --caller 1234\n");
    ASSERT_LACKS(reply, "RateLimit");
}

Test(callers, a_stranger_gets_no_neighbour_banned_and_learns_no_quota)
{
    static const char batch[] =
        "--data-binary 'address=" CLIENT4 "&cost=9\n' 127.0.0.1:9464/check-batch";
    static const char *const requests[] = {
        "127.0.0.1:9464/check?cost=9", "127.0.0.1:9464/check/login",
        "127.0.0.1:9464/check-route/login", "127.0.0.1:9464/quota", batch};

    attach_with("tc", "limit api 1/h requests ban 1h all\n");

    const struct process serve = start_serve();

    for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
        assert_not_believed(ask_as(STRANGER, requests[i]));
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4), 3);
    ASSERT_COUNT(counter("requests.admitted") + counter("requests.refused"), 0);
    ASSERT_COUNT(metric(REFUSED), ARRAY_SIZE(requests));
    ASSERT_COUNT(status_of(ask_as(STRANGER, "127.0.0.1:9464/metrics")), 200);
    ASSERT_COUNT(status_of(ask_as(STRANGER, "127.0.0.1:9464/health")), 200);
    ASSERT_TEXT(stop(serve).err,
                "warning: refused a request: the caller is the local user 1234, who may not ask in "
                "a client's name; if that is a web server, give 'xdplimit serve' --caller 1234\n");
}

Test(callers, system_accounts_the_starter_and_those_named_are_believed)
{
    static const uid_t believed[] = {0, 33, 999, 2001, 2002, 2003};
    static const uid_t others[] = {STRANGER, 2004, 65534, 100033};

    apply("limit api 99/h requests\n");
    write_file("/etc/passwd", "web:x:2002:2002::/:/bin/sh\n");

    const struct process serve =
        start_server("SUDO_UID=2001 exec " SERVE " --caller web --caller 2003", SERVE_PORT);

    for (size_t i = 0; i < ARRAY_SIZE(believed); i++)
        cr_assert(check_as(believed[i]) == 200, "%u", believed[i]);
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        cr_assert(check_as(others[i]) == 403, "%u", others[i]);
    stop(serve);
    assert_refused(2, "there is no user 'wbe'", SERVE " --caller wbe");
    assert_refused(2, "there is no user", SERVE " --caller 4294967296");
    assert_refused(2, "there is no user", SERVE " --caller ''");
}

Test(callers, are_known_by_any_address_of_this_host_and_other_hosts_are_believed)
{
    static const char *const ways[] = {
        "127.0.0.1",
        "[::1]",
        "[::ffff:127.0.0.1]",
        SERVER4,
        "[" SERVER6 "]",
        "[fe80::1%25wan]",
        "--interface 127.9.9.9 127.0.0.1",
        "--interface " SERVER4 " 127.0.0.1",
        "--interface " SERVER6 " [::1]",
        "--interface lo 127.0.0.1",
    };
    static const char *const from_afar[] = {SERVER4, "[" SERVER6 "]", "[fe80::1%25wire]"};

    apply("limit api 99/h requests\n");

    const struct process serve = start_server(EVERYWHERE, SERVE_PORT);

    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        assert_not_believed(ask_as(STRANGER, text("%s:9464/check", ways[i])));
        cr_assert(status_of(ask_as(33, text("%s:9464/check", ways[i]))) == 200, "%s", ways[i]);
    }
    lab_enter(HOST_PEER);
    for (size_t i = 0; i < ARRAY_SIZE(from_afar); i++)
        cr_assert(status_of(ask_as(STRANGER, text("%s:9464/check", from_afar[i]))) == 200, "%s",
                  from_afar[i]);
    lab_enter(HOST_SERVER);
    stop(serve);
}

/* A socket belongs to the user whose files its maker would make. */
static int dial_as_stranger(struct endpoint from, const char *to)
{
    setfsuid(STRANGER);

    const int fd = tcp_dial(from, ON_SERVER(to, SERVE_PORT));

    setfsuid(0);
    AWAIT(send_text(fd, "GET /check HTTP/1.1\r\n" FROM_CLIENT "\r\n"));
    return fd;
}

Test(callers, that_hang_up_before_they_are_judged_are_not_believed)
{
    static const char *const ways[][2] = {{"127.0.0.1", "127.0.0.1"},
                                          {"127.9.9.9", SERVER4},
                                          {SERVER4, "127.0.0.1"},
                                          {SERVER6, "::1"}};

    apply("limit api 99/h requests\n");

    const struct process serve = start_server(EVERYWHERE, SERVE_PORT);

    MUST(kill(serve.pid, SIGSTOP) == 0);
    for (size_t i = 0; i < 2 * ARRAY_SIZE(ways); i++) {
        const struct linger resets = {.l_onoff = (int)i % 2};
        AUTO_CLOSE const int fd = dial_as_stranger(ON_SERVER(ways[i / 2][0], 0), ways[i / 2][1]);

        MUST(setsockopt(fd, SOL_SOCKET, SO_LINGER, &resets, sizeof(resets)) == 0);
    }
    /* By then, what is left of the closed sockets has lost its user. */
    AWAIT(!*run("ss -Htn state fin-wait-1"));
    MUST(kill(serve.pid, SIGCONT) == 0);
    AWAIT(metric("xdplimit_http_connections") == 1);
    ASSERT_COUNT(metric(REFUSED), 2 * ARRAY_SIZE(ways));
    ASSERT_COUNT(counter("requests.admitted"), 0);
    ASSERT_CONTAINS(stop(serve).err, "its user cannot be told");
}

Test(callers, nginx_says_loudly_that_it_is_refused)
{
    apply("limit api 1/h requests\n");
    stop_nginx(start_nginx("", NGINX_SNIPPET "location /closed { xdplimit_fail closed; }"));
    run("sed -i 's/user root/user ann root/' /etc/nginx/nginx.conf");

    struct process serve = start_serve();
    const struct process nginx = start_server(nginx_command(), 80);

    assert_served(curl(HTTP "/index.html"), -1);
    ASSERT_COUNT(status_of(curl(HTTP "/closed")), 503);
    ASSERT_COUNT(metric(REFUSED), 2);
    stop(serve);
    serve = start_server("exec " SERVE " --caller ann", SERVE_PORT);
    assert_served(curl(HTTP), 0);
    assert_limited(curl(HTTP), 1);
    stop(serve);

    const char *log = strstr(stop_nginx(nginx), "[crit]");

    cr_assert(log);
    ASSERT_CONTAINS(log, "requests are not checked, because serve at 127.0.0.1:9464 refuses nginx: "
                         "the caller is the local user 1234,");
}

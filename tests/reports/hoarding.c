/* `suggest` and `defend` against real clients that fill nginx with open connections. */
#include <poll.h>
#include <signal.h>

#include "e2e/harness.h"
#include "e2e/harness/await.h"
#include "lab/clock.h"
#include "lab/hoarders.h"

#define HELD "$(ss -Htn state established sport = 80 src " SERVER4 " dst %s | wc -l)"

enum {
    OFFICE = 90, /* networks of hoarders */
    BYSTANDER_NETWORK = 91,
    ATTACKERS = 100,
    VISITS = 200,
};

static void start(void)
{
    lab_open();
    run("ip -n peer route add local 100.64.0.0/10 dev lo");
    write_file("/etc/passwd", "root:x:0:0::/:\n");
    write_file("/etc/group", "root:x:0:\n");
    write_file(
        "/run/nginx.conf",
        "user root; daemon off; master_process off; pid /run/nginx.pid; error_log /dev/null;\n"
        "events { worker_connections 4096; }\n"
        "http { access_log off; server { listen 80 backlog=4096; return 200 ok; } }\n");
    process_start("ulimit -n 8192; exec nginx -e /dev/null -c /run/nginx.conf", false);
    await_success("ss -Hltn sport = 80 | grep -q .");
    attach_with("native", "defend 20k/s\ntier office 100.90.0.1\n");
}

TestSuite(hoarding, .init = start);

static bool is_served(const char *address)
{
    static const char request[] = "GET / HTTP/1.0\r\n\r\n";
    AUTO_CLOSE const int fd = tcp_dial(ON_PEER(address, 0), ON_SERVER(SERVER4, 80));
    char answer[16];

    return poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 3000) == 1 &&
           send(fd, request, sizeof(request) - 1, MSG_NOSIGNAL) > 0 &&
           poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 3000) == 1 &&
           recv(fd, answer, sizeof(answer), 0) > 0;
}

static unsigned visits_served(unsigned count, unsigned pause_ms)
{
    unsigned served = 0;

    for (unsigned i = 0; i < count; i++, clock_nap_ms(pause_ms))
        served += is_served(text("203.0.113.%u", 1 + i % 50));
    return served;
}

static void await_held(const char *network, const char *comparison)
{
    await_success(text("[ " HELD " %s ]", network, comparison));
}

static void be_calm(void)
{
    hoarders_start((struct hoarders){OFFICE, 1, .each = 150});
    await_held("100.90.0.0/16", "= 150");
    ASSERT_COUNT(visits_served(30, 100), 30);
}

static struct process start_daemon(void)
{
    return process_start("exec xdplimit serve --state-dir /run/state", false);
}

static void assert_a_bystander_is_only_capped(void)
{
    hoarders_start((struct hoarders){BYSTANDER_NETWORK, 1, 100, .finishes = true});
    await_held("100.91.0.0/16", "-ge 6");
    ASSERT_LACKS(run("xdplimit bans"), "100.91.0.1");
}

static void assert_defended(struct process daemon, const char *cap)
{
    await_success(text("xdplimit show | grep -q '^limit auto-open-80 %s open tcp port 80 "
                       "not from 100.90.0.1 ban 10min after 1000 automatic'",
                       cap));
    await_held("100.100.0.0/15", "-lt 3100");
    ASSERT_BETWEEN(visits_served(VISITS, 30), VISITS * 99 / 100, VISITS);
    await_held("100.90.0.0/16", "= 150");
    assert_a_bystander_is_only_capped();
    kill(daemon.pid, SIGTERM);
    ASSERT_CONTAINS(process_finish(daemon).out, "# Open connections at port 80: ");
}

Test(hoarding, defend_frees_nginx_from_25_sources)
{
    const struct process daemon = start_daemon();

    be_calm();
    hoarders_start((struct hoarders){ATTACKERS, 25, 200, .returns = true});
    assert_defended(daemon, "[0-9]*");
}

/* They fill nginx before `serve` starts, so that the harm is seen too. */
Test(hoarding, defend_frees_nginx_from_500_sources)
{
    be_calm();
    hoarders_start((struct hoarders){ATTACKERS, 500, 10, .returns = true});
    for (unsigned tries = 0; visits_served(5, 20); tries++)
        cr_assert(tries < 400, "nginx has never filled");
    assert_defended(start_daemon(), "[67]");
}

Test(hoarding, suggest_closes_the_sockets_of_holders_that_send_nothing_more)
{
    static const char login[] = "SSH_CONNECTION='100.100.3.1 40000 " SERVER4 " 22'";

    run("xdplimit allow 100.100.4.1");
    hoarders_start((struct hoarders){ATTACKERS, 10, .each = 100});
    await_held("100.100.0.0/16", "= 1000");
    await_success("xdplimit status | grep -q '^connections .*1,000 are open and unused'");

    const struct connection shell = tcp_connect(ON_PEER("100.100.0.1", 0), ON_SERVER(SERVER4, 22));

    const char *report = run("%s xdplimit suggest --apply 1min --json", login);

    ASSERT_TEXT(json_string_at(report, "statements.0.statement"),
                "limit auto-open-80 25 open tcp port 80 not from 100.100.3.1,100.100.4.1 ban 10min "
                "after 1000");
    ASSERT_COUNT(json_integer_at(report, "statements.0.connections"), 800);
    ASSERT_TEXT(run("echo " HELD, "100.100.0.0/16"), "200\n");
    ASSERT_CONTAINS(run("xdplimit suggest"), "# No flood");
    assert_carries(shell.client, shell.server);
    ASSERT_CONTAINS(run("xdplimit bans"), "100.100.0.1");
    ASSERT_LACKS(run("xdplimit remove limit auto-open-80; xdplimit bans"), "100.100.0.1");
}

Test(hoarding, a_crowd_of_browsers_is_no_attack)
{
    hoarders_start((struct hoarders){ATTACKERS, 400, .each = 6});
    await_held("100.64.0.0/10", "= 2400");
    ASSERT_CONTAINS(run("xdplimit suggest"), "# No flood");
}

Test(hoarding, a_proxy_that_is_served_is_no_attack_and_is_spared_in_one)
{
    be_calm();
    hoarders_start((struct hoarders){BYSTANDER_NETWORK, 1, 600, .finishes = true});
    await_held("100.91.0.0/16", "= 600");
    await_success("xdplimit suggest | grep -q '^# No flood'");
    ASSERT_LACKS(run("xdplimit suggest"), "limit");
    hoarders_start((struct hoarders){ATTACKERS, 20, .each = 40});
    await_held("100.100.0.0/16", "= 800");
    ASSERT_CONTAINS(run("xdplimit suggest"),
                    "\nlimit auto-open-80 12 open tcp port 80 not from 100.90.0.1,100.91.0.1 ban");
}

/* Conntrack does not tell whether they are used. */
Test(hoarding, holders_at_a_container_get_a_rule_that_is_not_applied)
{
    lab_add_host(HOST_SERVER);
    masquerade();
    publish_port(80, INNER4, INNER6);
    (void)tcp_listen(ON_INNER(INNER4, CONTAINER_PORT));
    hoarders_start((struct hoarders){ATTACKERS, 10, .each = 100});
    await_success("xdplimit suggest | grep -q '^# limit auto-open-80 '");
    ASSERT_CONTAINS(run("xdplimit suggest --apply 1min"), "# Not safe: they may be proxies");
    ASSERT_LACKS(run("xdplimit show"), "auto-open");
}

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
    attach_with("native", "defend 20k/s\n");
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

static void assert_defended(struct process daemon, const char *cap)
{
    await_success(text("xdplimit show | grep -q '^limit auto-open-80 %s open tcp port 80 "
                       "not from 100.90.0.1 ban 30s all automatic'",
                       cap));
    await_held("100.100.0.0/15", "-lt 3100");
    ASSERT_BETWEEN(visits_served(VISITS, 30), VISITS * 99 / 100, VISITS);
    await_held("100.90.0.0/16", "= 150");
    ASSERT_BETWEEN(json_integer_at(run("xdplimit stats --json"), "rules.auto-open-80.seconds_left"),
                   26, 30);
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

    const char *report = run("%s xdplimit suggest --apply 1min --json", login);

    ASSERT_TEXT(
        json_string_at(report, "statements.0.statement"),
        "limit auto-open-80 25 open tcp port 80 not from 100.100.3.1,100.100.4.1 ban 30s all");
    ASSERT_COUNT(json_integer_at(report, "statements.0.connections"), 800);
    ASSERT_TEXT(run("echo " HELD, "100.100.0.0/16"), "200\n");
    ASSERT_CONTAINS(run("xdplimit suggest"), "# No flood");
}

Test(hoarding, a_crowd_of_browsers_is_no_attack)
{
    hoarders_start((struct hoarders){OFFICE, 4, .each = 150});
    hoarders_start((struct hoarders){ATTACKERS, 300, .each = 6});
    await_held("100.64.0.0/10", "= 2400");
    ASSERT_CONTAINS(run("xdplimit suggest"), "# No flood");
}

Test(hoarding, holders_that_are_served_are_an_attack_only_if_they_are_new)
{
    hoarders_start((struct hoarders){OFFICE, 4, 150, .finishes = true});
    await_held("100.90.0.0/16", "= 600");
    ASSERT_COUNT(visits_served(30, 100), 30);
    ASSERT_CONTAINS(run("xdplimit suggest"), "# No flood");
    hoarders_start((struct hoarders){ATTACKERS, 20, 40, .finishes = true});
    await_held("100.100.0.0/16", "= 800");
    ASSERT_CONTAINS(run("xdplimit suggest"),
                    "\nlimit auto-open-80 12 open tcp port 80 not from 100.90.0.1,100.90.1.1,");
}

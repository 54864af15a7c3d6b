/* Three servers behind nginx, with all that can go wrong, against the backend's own log. */
#include <signal.h>

#include "clients.h"

#define POLICY                                                                                     \
    "tier paid keys /run/keys.txt\n"                                                               \
    "limit pro 4000/month requests from @paid per customer shared strict\n"

enum {
    QUOTA = 4000,
    UNITS_A_KEY = 60,        /* in one round, at one server */
    MOST_UNANSWERED = 4 * 5, /* units of one key that a kill can leave charged */
    MOST_LOST_S = 10,
};

static const char nginx_conf[] =
    "load_module %1$s;\n"
    "daemon off; master_process off; user root; pid /run/%2$s.pid; error_log /run/%2$s.errors;\n"
    "events {}\n"
    "http {\n"
    "  access_log off; client_body_temp_path /run/t; proxy_temp_path /run/t;\n"
    "  fastcgi_temp_path /run/t; uwsgi_temp_path /run/t; scgi_temp_path /run/t;\n"
    "  %3$s\n"
    "}\n";

static const char site[] =
    "include conf.d/*.conf;\n"
    "server {\n"
    "  include snippets/xdplimit.conf;\n"
    "  location /1 { proxy_pass http://" HUB_ADDRESS ":81; }\n"
    "  location /5 { set $xdplimit_cost 5; proxy_pass http://" HUB_ADDRESS ":81; }\n"
    "}";

/* Who it was and what it cost are the client's own words. Only the last is the limiter's. */
static const char backend[] = "log_format calls '$arg_who $uri $http_x_customer';\n"
                              "server { listen 81; access_log /run/calls.log calls; return 204; }";

static const struct {
    const char *name;
    long long keys;
} customers[] = {{"Acme", 2}, {"Bolt", 1}};

FLEET_SUITE(invoice);

static void start_nginx(const char *name, const char *enter, const char *http_lines)
{
    cr_assert(getenv("NGINX_MODULE"), "set NGINX_MODULE, or run 'make test-cluster'");
    write_file(text("/etc/nginx/%s.conf", name),
               text(nginx_conf, getenv("NGINX_MODULE"), name, http_lines));
    process_start(text("exec %s nginx -e stderr -c /etc/nginx/%s.conf", enter, name), false);
    AWAIT(access(text("/run/%s.pid", name), F_OK) == 0);
}

static void start_all(void)
{
    write_file("/etc/passwd", "root:x:0:0::/run:/bin/sh\n");
    write_file("/etc/group", "root:x:0:\n");
    write_file(
        "/run/keys.txt",
        "key,label\nAcme-1-0123456789,Acme\nAcme-2-0123456789,Acme\nBolt-1-0123456789,Bolt\n");
    run("mkdir -p /etc/nginx/conf.d /etc/nginx/snippets;"
        "cp packaging/nginx/xdplimit-http.conf /etc/nginx/conf.d;"
        "cp packaging/nginx/xdplimit.conf /etc/nginx/snippets");
    fleet_start(SERVERS, POLICY);
    start_nginx("backend", "", backend);
    for (enum server server = A; server < SERVERS; server++)
        start_nginx(text("s%d", server), text("nsenter --net=/run/netns/s%d", server), site);
}

/* Each key calls all servers at once. */
static struct process begin_round(void)
{
    return process_start("for key in Acme-1 Acme-2 Bolt-1; do\n"
                         "  curl -s --no-progress-meter -Z --parallel-max 4 -H \"Authorization: "
                         "Bearer $key-0123456789\" "
                         "\"http://10.0.[0-2].2/{1,5}?who=${key%-*}&n=[1-10]\" &\n"
                         "done >/dev/null; wait",
                         false);
}

static void send_round(void)
{
    process_finish(begin_round());
}

static long long sum_of_lines(const char *lines)
{
    long long sum = 0;

    for (char *end; *lines; lines = end + 1)
        sum += strtoll(lines, &end, 10);
    return sum;
}

/* In units. The backend is told the customer of a call that the limiter has judged. */
static long long logged(const char *name, bool judged)
{
    return sum_of_lines(
        run("sed -n 's|^%s /\\(.\\) %s$|\\1|p' /run/calls.log", name, judged ? name : "-"));
}

static long long invoiced(const char *name)
{
    return sum_of_lines(
        run("xdplimit usage --state-dir /run/state0 --state-dir /run/state1 "
            "--state-dir /run/state2 --customer %s --by month --csv >/run/invoice.csv && "
            "sed '1d; s/.*,//' /run/invoice.csv",
            name));
}

Test(invoice, agrees_with_the_backend_through_kills_reboots_and_an_outage)
{
    start_all();
    send_round();

    /* A planned reboot loses nothing, but nginx lets a round pass unjudged meanwhile. */
    daemon_stop(A, SIGTERM);
    send_round();
    daemon_start(A, REDIS_URL);
    server_reboot(A, SIGTERM, POLICY);
    await_connected(A, true);
    send_round();

    /* By now all is on disk, so a kill loses nothing. */
    sleep(MOST_LOST_S);
    daemon_stop(C, SIGKILL);
    daemon_start(C, REDIS_URL);
    await_connected(C, true);
    for (size_t i = 0; i < ARRAY_SIZE(customers); i++) {
        ASSERT_COUNT(logged(customers[i].name, false), customers[i].keys * UNITS_A_KEY);
        ASSERT_COUNT(logged(customers[i].name, true), customers[i].keys * UNITS_A_KEY * 8);
        ASSERT_COUNT(invoiced(customers[i].name), customers[i].keys * UNITS_A_KEY * 8);
    }

    /* A power cut under traffic may lose that one round of that one server. */
    const struct process round = begin_round();

    AWAIT(logged("Bolt", true) >= UNITS_A_KEY * 9LL);
    daemon_signal(B, SIGKILL);
    process_finish(round);
    server_reboot(B, SIGKILL, POLICY);

    redis_kill();
    send_round();
    server_reboot(C, SIGTERM, POLICY);
    send_round();
    redis_start("");
    await_all_connected(SERVERS);

    const long long alone = decided_alone(SERVERS);

    for (int more = 0; more < 8; more++)
        send_round();

    const long long late = 5 * (decided_alone(SERVERS) - alone);
    const long long bolt_left = left_at(A, "", CLIENT4, "Bolt-1-0123456789");

    fleet_stop();
    for (size_t i = 0; i < ARRAY_SIZE(customers); i++) {
        const char *name = customers[i].name;
        const long long at_risk = customers[i].keys * UNITS_A_KEY;

        ASSERT_BETWEEN(invoiced(name), logged(name, true) - at_risk, logged(name, true));
        ASSERT_BETWEEN(logged(name, false), at_risk, 2 * at_risk);
        ASSERT_BETWEEN(logged(name, true) + logged(name, false) - invoiced(name), at_risk,
                       2 * at_risk);
    }
    ASSERT_BETWEEN(logged("Acme", true), QUOTA - 4, QUOTA + 2LL * UNITS_A_KEY + late);
    ASSERT_BETWEEN(QUOTA - bolt_left, logged("Bolt", true) - UNITS_A_KEY,
                   logged("Bolt", true) + MOST_UNANSWERED);
}

#include "fleet.h"

#include <signal.h>

#include "clients.h"

static struct process daemons[SERVERS];
static bool is_frozen[SERVERS];

const char *on(enum server server, const char *commands)
{
    return run("XDPLIMIT_PIN_DIR=/sys/fs/bpf/s%1$d nsenter --net=/run/netns/s%1$d sh -e <<'END'\n"
               "%2$s\nEND",
               server, commands);
}

void fleet_open(void)
{
    lab_open();
    write_file("/etc/hosts", REDIS_ADDRESS " redis.test\n");
    write_file("/etc/nsswitch.conf", "hosts: files\n");
    lab_make_hub();
    for (enum server server = A; server < SERVERS; server++)
        lab_add_server(server);
    redis_start("");
}

void server_attach(enum server server, const char *policy)
{
    write_file(POLICY_FILE, policy);
    on(server, "xdplimit attach eth0 --sources 32768 --policy " POLICY_FILE);
}

static void launch(const char *program, enum server server, const char *url)
{
    /* No shell may take an IPv6 address's brackets for a pattern. */
    daemons[server] = process_start(
        text("set -f; exec nsenter --net=/run/netns/s%1$d %3$s serve --pin-dir /sys/fs/bpf/s%1$d "
             "--state-dir /run/state%1$d --redis %2$s",
             server, url, program),
        false);
}

void daemon_start_as(const char *program, enum server server, const char *url)
{
    launch(program, server, url);
    AWAIT(is_listening(server));
}

void daemon_start(enum server server, const char *url)
{
    daemon_start_as("xdplimit", server, url);
}

void daemon_signal(enum server server, int signal)
{
    MUST(kill(daemons[server].pid, signal) == 0);
    is_frozen[server] = signal == SIGSTOP;
}

struct outcome daemon_stop(enum server server, int signal)
{
    daemon_signal(server, signal);

    const struct outcome outcome = process_finish(daemons[server]);

    daemons[server].pid = 0;
    cr_assert(signal == SIGKILL || outcome.status == 0, "serve ended with %d:\n%s", outcome.status,
              outcome.err);
    return outcome;
}

void fleet_start(int count, const char *policy)
{
    for (int server = A; server < count; server++) {
        server_attach(server, policy);
        launch("xdplimit", server, REDIS_URL);
    }
    for (int server = A; server < count; server++) {
        AWAIT(is_listening(server));
        await_connected(server, true);
    }
    await_rounds(3);
}

void fleet_stop(void)
{
    for (enum server server = A; server < SERVERS; server++)
        if (daemons[server].pid)
            daemon_stop(server, SIGTERM);
}

void server_reboot(enum server server, int signal, const char *policy)
{
    daemon_stop(server, signal);
    on(server, "xdplimit unload");
    server_attach(server, policy);
    daemon_start(server, REDIS_URL);
}

const char *state_of(enum server server)
{
    return json_string_at(on(server, "xdplimit status --json"), "redis.state");
}

long long metric(enum server server, const char *name)
{
    const char *start = text("\nxdplimit_cluster_%s ", name);
    const char *sample = strstr(http_finish(http_begin(server, "/metrics", "")), start);

    cr_assert(sample, "no metric %s", name);
    return strtoll(sample + strlen(start), NULL, 10);
}

void await_connected(enum server server, bool connected)
{
    AWAIT(metric(server, "connected") == connected);
}

void await_all_connected(int count)
{
    for (int server = A; server < count; server++)
        await_connected(server, true);
}

long long decided_alone(int count)
{
    long long total = 0;

    for (int server = A; server < count; server++)
        total += metric(server, "strict_decisions_total{outcome=\"alone\"}");
    return total;
}

void partition(enum server server, bool cut)
{
    if (cut)
        run("nft -f - <<END\n"
            "table inet cut%1$d {\n"
            "  chain in { type filter hook input priority 0; iif h%1$d tcp dport 6379 drop; }\n"
            "  chain out { type filter hook output priority 0; oif h%1$d tcp sport 6379 drop; }\n"
            "}\nEND",
            server);
    else
        run("nft delete table inet cut%d", server);
    await_connected(server, !cut);
}

void await_rounds(int count)
{
    long long goals[SERVERS] = {0};

    for (enum server server = A; server < SERVERS; server++)
        if (daemons[server].pid && !is_frozen[server] && metric(server, "connected"))
            goals[server] = metric(server, "rounds_total") + count;
    /* Rounds that only catch up come sooner than ticks do. */
    usleep(count * 100000);
    for (enum server server = A; server < SERVERS; server++)
        if (goals[server])
            AWAIT(metric(server, "rounds_total") >= goals[server]);
}

void await_news(void)
{
    await_rounds(3);
    await_rounds(3);
}

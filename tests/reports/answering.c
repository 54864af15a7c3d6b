/* `suggest` and `defend` on live traffic, counted behind the limiter. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

#include "e2e/harness.h"
#include "e2e/harness/await.h"
#include "lab/clock.h"
#include "lab/stage.h"

LAB_SUITE(answering);

static struct stage stage;

static void start(const char *policy, double calm_seconds)
{
    attach_with("native", policy);
    stage_open(&stage, sender_open(HOST_PEER, "wire", lab_server_end(LINK_FIRST)), HOST_SERVER,
               "wan");
    stage.calm_rate = 500;
    stage.flood_rate = 10000;
    stage_run(&stage, calm_seconds);
}

static void flood(const char *name, double seconds)
{
    stage.attacker.attack = attack_named(name);
    stage_run(&stage, seconds);
}

static void assert_flood_is_down(void)
{
    const struct stage_count count = stage_run(&stage, 0.5);

    ASSERT_COUNT(count.calm.got_in, count.calm.sent);
    ASSERT_BETWEEN(count.flood.got_in, 0, count.flood.sent / 20);
}

Test(answering, suggest_applies_rules_that_loosen_nothing)
{
    start("limit auto-dns 1M/s icmp\nlimit rest 1M/s otherwise\n", 3);
    ASSERT_CONTAINS(stage_run_during(&stage, "xdplimit suggest --apply 1h"), "# No flood");
    ASSERT_LACKS(run("xdplimit show"), "automatic");
    flood("dns-fragments", 1.5);
    write_file("/run/advice.conf", stage_run_during(&stage, "xdplimit suggest --apply 1h"));
    run("xdplimit check /run/advice.conf");
    assert_flood_is_down();

    const char *policy = run("xdplimit show");

    ASSERT_CONTAINS(policy, "limit auto-dns 1M/s icmp\nlimit rest 1M/s otherwise\n"
                            "limit auto-dns-2 0/s udp sport 53 automatic for ");
    ASSERT_CONTAINS(run("xdplimit stats"), "auto-dns-2 (automatic, ");
    ASSERT_CONTAINS(run("xdplimit events"), "suggest answers: DNS reflection\n");
    ASSERT_CONTAINS(stage_run_during(&stage, "xdplimit suggest"), "# No flood");
    run("xdplimit save; ! grep auto-dns-2 /etc/xdplimit/policy.conf");
    run("xdplimit show | xdplimit apply /dev/stdin");
    assert_flood_is_down();
}

Test(answering, a_reload_keeps_the_automatic_rules)
{
    attach_with("native", "limit mine 5/s icmp\n");
    run("xdplimit save; xdplimit limit auto-ntp 0/s udp sport 123 automatic for 1h");
    ASSERT_CONTAINS(run("xdplimit apply /etc/xdplimit/policy.conf"), "unchanged");
    run("xdplimit limit brief 1/s tcp for 1h");
    apply("limit other 5/s icmp\n");
    ASSERT_LACKS(run("xdplimit show"), "brief");
    ASSERT_COUNT(DATAGRAMS(10, .sport = 123), 0);
    apply("limit auto-ntp 3/h udp sport 123\n");
    ASSERT_COUNT(DATAGRAMS(10, .sport = 123), 3);
    run("xdplimit limit auto-udp 0/s udp automatic for 1h; xdplimit apply /dev/null");
    ASSERT_COUNT(DATAGRAMS(10, .sport = 123), 10);
}

Test(answering, suggest_offers_only_a_ceiling_with_no_calm_traffic)
{
    start("", 0);
    flood("dns-junk", 1.5);

    const char *advice = stage_run_during(&stage, "xdplimit suggest");

    ASSERT_CONTAINS(advice, "too little calm traffic");
    ASSERT_CONTAINS(advice, "limit auto-udp-53 1000/s udp port 53 also per total bucket\n");
}

Test(answering, its_own_captures_give_the_same_answer)
{
    start("", 3);
    flood("ntp", 1);
    stage_run_during(&stage,
                     "xdplimit capture --seconds 1 /run/flood; xdplimit capture --calm /run/calm");

    const char *report = run("xdplimit suggest --flood /run/flood --calm /run/calm --json");

    ASSERT_TEXT(json_string_at(report, "statements.0.statement"),
                "limit auto-ntp 0/s udp sport 123 also");
    ASSERT_BETWEEN(json_integer_at(report, "rate"), 5000, 15000);
    ASSERT_CONTAINS(attempt("xdplimit replay /run/flood --policy /dev/null").err, "only a sample");
}

static struct process start_daemon(void)
{
    const struct process daemon =
        process_start("exec xdplimit serve --state-dir /run/state", false);

    stage_run_during(&stage, "timeout 60 sh -c 'until xdplimit status --json | "
                             "grep -q \"running.: true\"; do sleep 0.1; done'");
    return daemon;
}

static void await_rule(const char *name)
{
    stage_run_during(&stage, text("timeout 60 sh -c 'until xdplimit show | grep -q \"limit %s \"; "
                                  "do sleep 0.3; done'",
                                  name));
    stage_run(&stage, 0.3);
}

static long long seconds_left(const char *name)
{
    return json_integer_at(stage_run_during(&stage, "xdplimit stats --json"),
                           text("rules.%s.seconds_left", name));
}

Test(answering, defend_follows_a_flood_and_renews_only_what_drops)
{
    start("defend 2k/s\n", 3);
    ASSERT_CONTAINS(run("xdplimit status"), "past 2k/s, but 'xdplimit serve' is not running");

    const struct process daemon = start_daemon();

    flood("changing", 0);
    await_rule("auto-ssdp");
    assert_flood_is_down();
    stage.attacker.has_changed = true;
    await_rule("auto-icmp");
    assert_flood_is_down();
    stage_run(&stage, 4);
    ASSERT_BETWEEN(seconds_left("auto-icmp"), 27, 30);
    ASSERT_BETWEEN(seconds_left("auto-ssdp"), 1, 26);
    ASSERT_CONTAINS(run("curl -s http://127.0.0.1:9464/metrics"),
                    "xdplimit_dropping{kind=\"total\",name=\"auto-icmp\"} 1\n");
    kill(daemon.pid, SIGKILL);
    ASSERT_CONTAINS(process_finish(daemon).out, "# SSDP reflection");
    stage_run(&stage, 4);
    ASSERT_BETWEEN(seconds_left("auto-icmp"), 1, 26);
}

/* Each is many times the rate. */
Test(answering, a_backup_and_a_crowd_are_no_flood)
{
    start("defend 100/s\n", 0);
    stage.calm_rate = 50;

    const struct process daemon = start_daemon();
    const int listener = tcp_listen(ON_SERVER(SERVER4, 873));
    const struct connection backup =
        tcp_join(listener, ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, 873));
    unsigned visitors = 0;

    run("ip -n peer route add local 100.64.0.0/10 dev lo");
    for (const double end = clock_seconds() + 4; clock_seconds() < end; visitors++) {
        const struct connection visit = tcp_join(
            listener, ON_PEER(text("100.64.%u.%u", visitors / 200 % 256, 1 + visitors % 200), 0),
            ON_SERVER(SERVER4, 873));

        close(visit.client);
        close(visit.server);
        ASSERT_COUNT(tcp_transfer(backup.client, backup.server, 20000, patience_ms()), 20000);
    }
    ASSERT_BETWEEN(visitors, 400, UINT32_MAX);
    ASSERT_CONTAINS(run("xdplimit suggest --defend --json"), "\"flood\": false");
    ASSERT_LACKS(run("xdplimit show"), "limit");
    kill(daemon.pid, SIGTERM);
    ASSERT_COUNT(process_finish(daemon).status, 0);
}

/* One round of `defend`, as `serve` would start it. */
static const char *round_against(struct vector vector, double seconds)
{
    static struct attack attack;

    attack.vectors[0] = vector;
    stage.attacker.attack = &attack;
    stage_run(&stage, seconds);
    return stage_run_during(&stage, "xdplimit suggest --defend");
}

Test(answering, defend_leaves_a_crowd_at_a_quiet_service_most_of_its_rate)
{
    udp_open(ON_SERVER("::", 27016));
    start("defend 2k/s\n", 3);
    ASSERT_CONTAINS(round_against((struct vector){1, IPPROTO_UDP, .source_port = 27005,
                                                  .port = 27016, .least_size = 80, .sources = 150},
                                  1.5),
                    "limit auto-udp-27016 1500/s udp port 27016 also per total bucket\n");
}

Test(answering, a_transfer_through_a_known_tunnel_is_no_flood)
{
    struct vector tunnel = {1, IPPROTO_ESP, .least_size = 100, .sources = 1};

    start("defend 2k/s\n", 0);
    stage.flood_rate = 20;
    ASSERT_TEXT(round_against(tunnel, 3), "");
    stage.flood_rate = 10000;
    tunnel.least_size = 1400;
    ASSERT_TEXT(round_against(tunnel, 1.5), "");
    ASSERT_CONTAINS(stage_run_during(&stage, "xdplimit suggest"), "transfers do not count");

    /* From others too, it is one. */
    tunnel.sources = 0;
    ASSERT_CONTAINS(round_against(tunnel, 2), "/s proto 50 ");
}

Test(answering, defend_sets_no_ceiling_under_a_total_of_the_policy)
{
    const struct vector queries = {1, .copies_calm = true, .kind = MIX_DNS};

    tcp_listen(ON_SERVER("::", MIX_DNS_PORT));
    start("defend 2k/s\nlimit dns 100k/s udp port 53 per total bucket\nguard newcomers off\n", 3);
    ASSERT_CONTAINS(round_against(queries, 1.5), "the policy's own total allows it");
    ASSERT_LACKS(run("xdplimit show"), "automatic");
    stage_run_during(&stage, "xdplimit remove limit dns");
    ASSERT_CONTAINS(round_against(queries, 1.5),
                    "\nlimit auto-udp-53 1500/s udp port 53 also per total bucket truncate\n");
}

static pid_t start_echo(uint16_t port)
{
    const int fd = udp_open(ON_SERVER(SERVER4, port));
    const pid_t pid = fork();

    MUST(pid >= 0);
    if (pid)
        return pid;
    MUST(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && fcntl(fd, F_SETFL, 0) == 0);
    for (;;) {
        struct sockaddr_storage sender;
        socklen_t length = sizeof(sender);
        char byte = 0;

        recvfrom(fd, &byte, 1, 0, (void *)&sender, &length);
        sendto(fd, &byte, 1, 0, (void *)&sender, length);
    }
}

Test(answering, busy_tunnels_that_this_host_answers_are_no_flood)
{
    static const struct vector tunnels = {1,
                                          IPPROTO_UDP,
                                          .source_port = 40000,
                                          .port = 51820,
                                          .least_size = 80,
                                          .most_size = 1400,
                                          .sources = 12};
    struct attack both = {.vectors = {tunnels, {1, IPPROTO_UDP, .port = 51820, .most_size = 1400}}};
    const pid_t echo = start_echo(tunnels.port);

    start("defend 2k/s\n", 3);
    ASSERT_TEXT(round_against(tunnels, 1.5), "");

    /* The rule for a flood at their port leaves them out. */
    stage.attacker.attack = &both;
    stage_run(&stage, 2);
    ASSERT_CONTAINS(stage_run_during(&stage, "xdplimit suggest --defend"), " port 51820 not from ");
    both.vectors[1].weight = 0;

    const struct stage_count count = stage_run(&stage, 0.5);

    ASSERT_COUNT(count.flood.got_in, count.flood.sent);
    kill(echo, SIGKILL);
    stage_run_during(&stage, "xdplimit remove limit auto-udp-51820");
    ASSERT_CONTAINS(round_against(tunnels, 1.5), "# Flood");
}

Test(answering, suggest_sees_a_flood_that_the_policy_only_observes)
{
    start("observe\nlimit all 0/s udp sport 123\n", 3);
    flood("ntp", 1.5);
    ASSERT_CONTAINS(stage_run_during(&stage, "xdplimit suggest"), "# NTP reflection");
}

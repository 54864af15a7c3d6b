#include "comparison.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "examples.h"
#include "lab/clock.h"
#include "xdplimit/flow.h"

enum {
    IDLE_FLOW_TIMES = 130,
    QUIC_PORT = 443,
    FIRST_FREE_PORT = 12000,
    PORTS_OF_A_ROUND = 4,
    /* Conntrack's clock cannot be set, so its entries are given a second and waited out. */
    CONNTRACK_LAPSE_MS = 1200,
};

/* What the examples say, for a host that serves SSH and QUIC. */
static const char firewall[] =
    "table inet calm {\n"
    "  chain lost { counter drop; }\n"
    "  set rest4 { type ipv4_addr; flags dynamic; }\n"
    "  set rest6 { type ipv6_addr; flags dynamic; }\n"
    "  chain in {\n"
    "    type filter hook prerouting priority mangle\n"
    "    iifname != wan accept\n"
    "    ct state established,related accept\n"
    "    tcp dport 22 accept\n"
    "    udp dport 443 accept\n"
    "    add @rest4 { ip saddr limit rate over 100/second burst 100 packets } goto lost\n"
    "    add @rest6 { ip6 saddr limit rate over 100/second burst 100 packets } goto lost\n"
    "  }\n"
    "}\n";

static void change_flows(uint32_t age, bool forgets)
{
    AUTO_CLOSE const int fd = bpf_obj_get(PIN_DIR "/flows");
    struct bpf_map_info info = {0};
    uint32_t info_size = sizeof(info);

    MUST(bpf_obj_get_info_by_fd(fd, &info, &info_size) == 0);

    const size_t size = (size_t)info.max_entries * info.value_size;
    union xl_flow *flows = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    MUST(flows != MAP_FAILED);
    for (size_t i = 0; i < size / sizeof(*flows); i++) {
        if (forgets)
            flows[i].word = 0;
        else if (flows[i].word)
            flows[i].end -= age;
    }
    munmap(flows, size);
}

static void lapse(const struct round *round, bool forgets)
{
    /* The delayed ACKs of what has gone before. */
    clock_nap_ms(round->has_limiter ? 50 : CONNTRACK_LAPSE_MS);
    if (round->has_limiter)
        change_flows(IDLE_FLOW_TIMES, forgets);
}

void pass_idle_time(const struct round *round)
{
    lapse(round, false);
}

void forget_flows(const struct round *round)
{
    lapse(round, true);
}

static void play_rounds(struct calm_case calm, struct round round, const char *contender)
{
    static uint16_t free_port = FIRST_FREE_PORT;

    for (size_t family = 0; family < (calm.is_ipv4_only ? 1 : ARRAY_SIZE(lab_families)); family++) {
        round.family = &lab_families[family];
        round.free_port = free_port += PORTS_OF_A_ROUND;

        const long long arrived = calm.play(&round);

        cr_assert(arrived == calm.whole, "%lld of %lld arrived from %s under %s", arrived,
                  calm.whole, round.family->remote, contender);
    }
}

/* Returns how many packets it has dropped. */
static long long play_behind_nftables(struct calm_case calm)
{
    static const char *const timeouts[] = {"tcp_timeout_established", "tcp_timeout_fin_wait",
                                           "tcp_timeout_close_wait", "udp_timeout",
                                           "udp_timeout_stream"};

    write_file("/run/calm.nft", firewall);
    require_feature(attempt("nft -f /run/calm.nft").status == 0, "conntrack");
    for (size_t i = 0; !is_emulated() && i < ARRAY_SIZE(timeouts); i++)
        write_file(text("/proc/sys/net/netfilter/nf_conntrack_%s", timeouts[i]), "1");
    play_rounds(calm, (struct round){.service_port = QUIC_PORT}, "nftables");

    const char *counts = run("nft --json list chain inet calm lost; nft delete table inet calm");

    return json_integer_at(counts, "nftables.2.rule.expr.0.counter.packets");
}

static const char *first_policy(void)
{
    AUTO_CLOSE __attribute__((unused)) const int ssh = tcp_listen(ON_SERVER("::", 22));
    AUTO_CLOSE __attribute__((unused)) const int quic = udp_open(ON_SERVER("::", QUIC_PORT));

    return run("xdplimit suggest --policy | grep -v '^interface'");
}

void compare_with_nftables(struct calm_case calm)
{
    static const char *const modes[] = {"native", "tc"};
    const struct {
        const char *name;
        const char *statements;
        uint16_t service_port;
    } policies[] = {
        {"the web example", web_conf, QUIC_PORT},
        {"the DNS example", dns_conf, 53},
        {"the game example", game_conf, 27015},
        {"the router example", router_conf, QUIC_PORT},
        {"the first policy", first_policy(), QUIC_PORT},
    };
    const long long allowed_losses = play_behind_nftables(calm);

    for (size_t mode = 0; mode < ARRAY_SIZE(modes); mode++) {
        run("xdplimit attach wan --mode %s", modes[mode]);
        for (size_t i = 0; i < scaled(ARRAY_SIZE(policies), 1); i++) {
            const char *contender = text("%s in %s mode", policies[i].name, modes[mode]);

            apply(policies[i].statements);
            play_rounds(
                calm, (struct round){.service_port = policies[i].service_port, .has_limiter = true},
                contender);

            const char *stats = run("xdplimit stats --json");

            cr_assert(json_integer_at(stats, "dropped.packets") <= allowed_losses,
                      "%s has dropped more than nftables' %lld:\n%s", contender, allowed_losses,
                      stats);
        }
        /* The next one starts with full budgets. */
        run("xdplimit unload");
    }
}

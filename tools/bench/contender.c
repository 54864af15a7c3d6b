#include "contender.h"

#include "lab/clock.h"
#include "lab/command.h"
#include "lab/fail.h"
#include "lists.h"
#include "rig/relay.h"

#define SYNPROXY_RULES "tools/bench/policies/synproxy.nft"

const struct label contenders[CONTENDERS] = {
    [NO_LIMITER] = {"none", "No limiter"},
    [BARE_DROP] = {"drop", "Bare drop"},
    [BARE_PASS] = {"pass", "Bare pass"},
    [BARE_LOOKUP] = {"lookup", "One lookup"},
    [BARE_TX] = {"tx", "Bare `XDP_TX`"},
    [NFTABLES] = {"nftables", "nftables"},
    [HASHLIMIT] = {"hashlimit", "hashlimit"},
    [SYNPROXY] = {"synproxy", "nftables, `synproxy`"},
    [PEER_OBJECT] = {"object", "the peer object"},
    [XDPLIMIT_XDP] = {"xdp", "xdplimit, XDP"},
    [XDPLIMIT_TC] = {"tc", "xdplimit, TC"},
    [XDPLIMIT_GENERIC] = {"generic", "xdplimit, generic XDP"},
    [XDPLIMIT_AUTO] = {"auto", "xdplimit, `--mode auto`"},
    [XDPLIMIT_UNGUARDED] = {"unguarded", "xdplimit, `guard newcomers off`"},
    [PEER_XDP] = {"peer", "the peer program, XDP"},
    [PEER_TC] = {"peer-tc", "the peer program, TC"},
};

static const char *iptables(const struct setup *setup)
{
    return setup->family == XL_IPV4 ? "iptables" : "ip6tables";
}

json_t *xdplimit_json(const char *command)
{
    json_error_t error;
    json_t *output = json_loads(run("xdplimit %s --json", command), 0, &error);

    REQUIRE(output, "'xdplimit %s --json' printed no JSON: %s", command, error.text);
    return output;
}

static const char *mode_of(enum contender contender)
{
    switch (contender) {
    case XDPLIMIT_TC:
    case PEER_TC:
        return "tc";
    case XDPLIMIT_GENERIC:
        return "generic";
    case XDPLIMIT_AUTO:
        return "auto";
    default:
        return "native";
    }
}

static void install_xdplimit(enum contender contender, const struct setup *setup, json_t *sample)
{
    run("xdplimit attach %s --mode %s --policy %s", rig_interface(), mode_of(contender),
        policy_for_xdplimit(setup));
    if (contender == XDPLIMIT_UNGUARDED)
        run("xdplimit guard newcomers off");
    if (setup->policy != POLICY_LISTS)
        return;

    const double start = clock_seconds();

    run("xdplimit deny file " DENY_FILE);
    sample_set(sample, "load_seconds", clock_seconds() - start);
    run("xdplimit ban - 1h <" BANS_FILE);
}

bool contender_is_available(enum contender contender)
{
    if (contender != SYNPROXY)
        return true;

    const struct outcome check = attempt("nft --check -f " SYNPROXY_RULES);

    if (check.status)
        fprintf(stderr, "Leaving out synproxy, which this kernel refuses:\n%s", check.err);
    return !check.status;
}

const char *contender_program(enum contender contender, const struct options *options)
{
    return contender == PEER_XDP || contender == PEER_TC ? options->peer_program : options->program;
}

void contender_install(enum contender contender, const struct setup *setup,
                       const struct options *options, json_t *sample)
{
    static const char *const bare[CONTENDERS] = {[BARE_DROP] = "bare_drop",
                                                 [BARE_PASS] = "bare_pass",
                                                 [BARE_LOOKUP] = "bare_lookup",
                                                 [BARE_TX] = "bare_tx"};

    if (is_xdplimit(contender))
        install_xdplimit(contender, setup, sample);
    else if (contender == NFTABLES)
        run("nft -f %s", policy_for_nftables(setup));
    else if (contender == SYNPROXY)
        run("nft -f %s; nft -f " SYNPROXY_RULES "\n"
            "echo 0 >/proc/sys/net/netfilter/nf_conntrack_tcp_loose",
            policy_for_nftables(setup));
    else if (contender == HASHLIMIT)
        run("%s-nft -t raw -A PREROUTING %s -j DROP", iptables(setup), policy_for_hashlimit(setup));
    else if (contender == PEER_OBJECT)
        relay_attach_object(options->peer_object);
    else if (bare[contender])
        relay_attach_bare(bare[contender]);
}

void contender_note_memory(const struct setup *setup, json_t *sample)
{
    AUTO_JSON json_t *status = xdplimit_json("status");
    json_int_t capacity = 0, memory = 0;

    REQUIRE(json_unpack(status, "{s:{s:I},s:I}", "sources", "capacity", &capacity, "memory_bytes",
                        &memory) == 0,
            "'status --json' lacks sources.capacity or memory_bytes");
    REQUIRE(capacity == policy_capacity(setup),
            "xdplimit tracks %lld sources, not %u; update TABLE_SOURCES", capacity,
            policy_capacity(setup));
    sample_set(sample, "memory_bytes", (double)memory);
}

void contender_remove(enum contender contender, const struct setup *setup)
{
    if (is_xdplimit(contender))
        run("xdplimit unload");
    else if (contender == NFTABLES)
        run("nft delete table netdev limiter");
    else if (contender == SYNPROXY)
        run("nft delete table netdev limiter; nft delete table inet proxy");
    else if (contender == HASHLIMIT) /* The whole table, since even an empty chain has a cost. */
        run("nft delete table %s raw", setup->family == XL_IPV4 ? "ip" : "ip6");
}

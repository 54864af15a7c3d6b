#include "contender.h"

#include "lab/clock.h"
#include "lab/sandbox.h"
#include "lab/sources.h"
#include "results.h"

#define RULESET   SCRATCH "/limiter.nft"
#define POLICY    SCRATCH "/policy.conf"
#define DENY_LIST SCRATCH "/deny.txt"

enum {
    FURTHER_RULES = 63,
    SHORTEST_MEMORY_SECONDS = 10
};

const struct label contenders[CONTENDERS] = {
    [BARE_XDP_DROP] = {"drop", "Bare XDP_DROP"},
    [BARE_XDP_PASS] = {"pass", "Bare XDP_PASS"},
    [BARE_XDP_LOOKUP] = {"lookup", "One lookup"},
    [NFTABLES] = {"nftables", "nftables"},
    [HASHLIMIT] = {"hashlimit", "hashlimit"},
    [XDPLIMIT_PLAIN] = {"xdplimit", "xdplimit"},
    [XDPLIMIT_MANY_RULES] = {"rules", "63 further rules that do not match"},
    [XDPLIMIT_WIDER_RULE] = {"wider", "A second rule that matches, `per /24,/48`"},
    [XDPLIMIT_DENY_UNLISTED] = {"unlisted", "Deny list of a million, sources not on it"},
    [XDPLIMIT_DENY_LISTED] = {"listed", "Deny list of a million, sources on it"},
    [XDPLIMIT_LARGE_TABLE] = {"large", "Ten times the default table"},
    [XDPLIMIT_EPHEMERAL] = {"ephemeral", "Flood aimed at an ephemeral port"},
    [XDPLIMIT_UNGUARDED] = {"unguarded", "xdplimit, `guard newcomers off`"},
};

/* All three limiters know these words. */
static const char *period_word(struct limit limit)
{
    return limit.period == PER_HOUR ? "hour" : "second";
}

/* A peer must remember a source for at least its period. */
static unsigned memory_seconds(struct limit limit)
{
    return limit.period == PER_HOUR ? PER_HOUR : SHORTEST_MEMORY_SECONDS;
}

/* The peers get a rule for the family in use alone, which is their cheapest form. */
static enum result install_nftables(const struct lab *lab, struct limit limit, bool ipv6)
{
    TRY(file_write(RULESET,
                   "table netdev limiter {\n"
                   "  set sources { type %s; size %d; flags dynamic, timeout; timeout %us; }\n"
                   "  chain ingress {\n"
                   "    type filter hook ingress device %s priority 0\n"
                   "    meta l4proto udp update @sources "
                   "{ %s limit rate over %u/%s burst %u packets } drop\n"
                   "  }\n"
                   "}\n",
                   ipv6 ? "ipv6_addr" : "ipv4_addr", TABLE_SOURCES, memory_seconds(limit),
                   lab->interface, ipv6 ? "ip6 saddr & ffff:ffff:ffff:ffff::" : "ip saddr",
                   limit.packets, period_word(limit), limit.packets));
    return command_run("nft -f " RULESET);
}

static const char *iptables(bool ipv6)
{
    return ipv6 ? "ip6tables" : "iptables";
}

static enum result install_hashlimit(struct limit limit, bool ipv6)
{
    return command_run("%s -t raw -A PREROUTING -p udp -m hashlimit --hashlimit-name sources "
                       "--hashlimit-mode srcip --hashlimit-srcmask %d --hashlimit-above %u/%s "
                       "--hashlimit-burst %u --hashlimit-htable-size %d --hashlimit-htable-max %d "
                       "--hashlimit-htable-expire %u -j DROP",
                       iptables(ipv6), ipv6 ? 64 : 32, limit.packets, period_word(limit),
                       limit.packets, TABLE_SOURCES, TABLE_SOURCES, memory_seconds(limit) * 1000);
}

/* Many of these miss the flood by one field only. */
static void write_further_rule(FILE *policy, unsigned n)
{
    fprintf(policy, "limit other%u %u/s ", n, 100 + n);
    switch (n % 7) {
    case 0:
        fprintf(policy, "connections tcp port %u,%u\n", 53 + n, 8000 + n);
        break;
    case 1:
        fprintf(policy, "udp port %u\n", 100 + n);
        break;
    case 2:
        fprintf(policy, "tcp,udp port %u-%u per /24,/48\n", 2000 + 100 * n, 2050 + 100 * n);
        break;
    case 3:
        fprintf(policy, "udp sport %u\n", 120 + n);
        break;
    case 4:
        fprintf(policy, "proto %u\n", 70 + n);
        break;
    case 5:
        fprintf(policy, "udp from 10.%u.0.0/16,fd00:%u::/32\n", n, n);
        break;
    default:
        fprintf(policy, "udp port 53 to 192.0.2.%u\n", 100 + n);
    }
}

static enum result write_policy(enum contender_id contender, struct limit limit)
{
    AUTO_FCLOSE FILE *policy = fopen(POLICY, "we");

    if (!policy)
        return FAIL("cannot open " POLICY ": %m");
    for (unsigned n = 0; contender == XDPLIMIT_MANY_RULES && n < FURTHER_RULES; n++)
        write_further_rule(policy, n);
    fprintf(policy, "limit flood %u/%s udp\n", limit.packets, period_word(limit));
    if (contender == XDPLIMIT_WIDER_RULE)
        fputs("limit network 10M/s udp per /24,/48\n", policy);
    if (contender == XDPLIMIT_UNGUARDED)
        fputs("guard newcomers off\n", policy);
    return fflush(policy) ? FAIL("cannot write " POLICY ": %m") : RESULT_OK;
}

static enum result load_deny_list(json_t *sample)
{
    if (access(DENY_LIST, R_OK))
        TRY(sources_write_deny_list(DENY_LIST));
    const double start = clock_seconds();
    TRY(command_run(XDPLIMIT " deny file " DENY_LIST));
    sample_set(sample, "load_seconds", clock_seconds() - start);
    return RESULT_OK;
}

static enum result note_status(json_int_t expected_capacity, json_t *sample)
{
    AUTO_JSON json_t *status = NULL;
    json_int_t capacity = 0;
    json_int_t memory = 0;

    TRY(command_read_json(XDPLIMIT " status --json", &status));
    if (json_unpack(status, "{s:{s:I},s:I}", "sources", "capacity", &capacity, "memory_bytes",
                    &memory))
        return FAIL("'status --json' lacks sources.capacity or memory_bytes");
    if (capacity != expected_capacity)
        return FAIL("xdplimit tracks %lld sources, not %lld; update TABLE_SOURCES", capacity,
                    expected_capacity);
    sample_set(sample, "memory_bytes", (double)memory);
    return RESULT_OK;
}

static enum result install_xdplimit(enum contender_id contender, const struct lab *lab,
                                    struct limit limit, json_t *sample)
{
    const bool large = contender == XDPLIMIT_LARGE_TABLE;
    const int capacity = TABLE_SOURCES * (large ? LARGE_TABLE_FACTOR : 1);
    AUTO_FREE char *size = format_text(" --sources %d", capacity);

    TRY(write_policy(contender, limit));
    TRY(command_run(XDPLIMIT " attach %s --mode native --policy " POLICY "%s", lab->interface,
                    large ? size : ""));
    if (contender == XDPLIMIT_DENY_UNLISTED || contender == XDPLIMIT_DENY_LISTED)
        TRY(load_deny_list(sample));
    return note_status(capacity, sample);
}

enum result contender_install(enum contender_id contender, const struct lab *lab,
                              struct limit limit, bool ipv6, json_t *sample)
{
    switch (contender) {
    case BARE_XDP_DROP:
        return lab_attach_bare(lab, BARE_DROP);
    case BARE_XDP_PASS:
        return lab_attach_bare(lab, BARE_PASS);
    case BARE_XDP_LOOKUP:
        return lab_attach_bare(lab, BARE_LOOKUP);
    case NFTABLES:
        return install_nftables(lab, limit, ipv6);
    case HASHLIMIT:
        return install_hashlimit(limit, ipv6);
    default:
        return install_xdplimit(contender, lab, limit, sample);
    }
}

enum result contender_remove(enum contender_id contender, bool ipv6)
{
    if (contender == NFTABLES)
        return command_run("nft delete table netdev limiter");
    if (contender == HASHLIMIT)
        return command_run("%s -t raw -F", iptables(ipv6));
    return is_xdplimit(contender) ? command_run(XDPLIMIT " unload") : RESULT_OK;
}

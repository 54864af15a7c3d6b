#include "policy.h"

#include "lab/command.h"
#include "lab/fail.h"
#include "lists.h"
#include "rig/relay.h"
#include "util/memory.h"

#define FOLDER  "tools/bench/policies"
#define POLICY  "/run/policy.conf"
#define RULESET "/run/limiter.nft"

enum {
    FURTHER_RULES = 63,
    LARGE_TABLE_FACTOR = 10,
    SHORTEST_MEMORY_SECONDS = 10
};

const struct policy policies[POLICIES] = {
    [POLICY_ONE] = {{"one", "One rule"}, "one", false, 443, .udp_port = 53},
    [POLICY_WEB] = {{"web", "The web example"}, "web", true, 443, .udp_port = 443},
    [POLICY_DNS] = {{"dns", "The DNS example"}, "dns", true, 53, .udp_port = 53},
    [POLICY_GAME] = {{"game", "The game example"}, "game", true, 27015, .udp_port = 27015},
    [POLICY_ROUTER] =
        {{"router", "The router example"}, "router", true, 443, 443, {"192.0.2.1", "2001:db8::1"}},
    [POLICY_LISTS] = {{"lists", "The web example, a deny list of a million and 100,000 bans"},
                      "web",
                      true,
                      443,
                      .udp_port = 443},
    [POLICY_TOTAL] = {{"total", "One total"}, "total", false, 443, .udp_port = 53},
    [POLICY_GUARD] = {{"guard", "One guard"}, "guard", false, 443, .udp_port = 53},
    [POLICY_THREE] = {{"three", "Three rules"}, "three", false, 443, .udp_port = 53},
    [POLICY_MANY] =
        {{"many", "One rule, and 63 that do not match"}, "one", false, 443, .udp_port = 53},
    [POLICY_LARGE] =
        {{"large", "One rule, and ten times the table"}, "one", false, 443, .udp_port = 53},
    [POLICY_BYTES] = {{"bytes", "A byte rule"}, "bytes", false, 443, .udp_port = 53},
};

/* All three limiters know these words. */
static const char *rate(const struct setup *setup)
{
    return text("%u/%s", setup->packets, setup->period == PER_HOUR ? "hour" : "second");
}

/* A peer must remember a source for at least its period. */
static unsigned memory_seconds(const struct setup *setup)
{
    return setup->period == PER_HOUR ? PER_HOUR : SHORTEST_MEMORY_SECONDS;
}

unsigned policy_capacity(const struct setup *setup)
{
    return TABLE_SOURCES * (setup->policy == POLICY_LARGE ? LARGE_TABLE_FACTOR : 1);
}

/* Many of these miss a flood at UDP port 53 by one field only. */
static const char *further_match(unsigned n)
{
    switch (n % 7) {
    case 0:
        return text("connections tcp port %u,%u", 53 + n, 8000 + n);
    case 1:
        return text("udp port %u", 100 + n);
    case 2:
        return text("tcp,udp port %u-%u per /24,/48", 2000 + 100 * n, 2050 + 100 * n);
    case 3:
        return text("udp sport %u", 120 + n);
    case 4:
        return text("proto %u", 70 + n);
    case 5:
        return text("udp from 10.%u.0.0/16,fd00:%u::/32", n, n);
    default:
        return text("udp port 53 to 192.0.2.%u", 100 + n);
    }
}

const char *policy_for_xdplimit(const struct setup *setup)
{
    const struct policy *policy = &policies[setup->policy];
    AUTO_FCLOSE FILE *file = fopen(POLICY, "we");

    MUST(file);
    for (unsigned n = 0; setup->policy == POLICY_MANY && n < FURTHER_RULES; n++)
        fprintf(file, "limit other%u %u/s %s\n", n, 100 + n, further_match(n));
    if (setup->policy == POLICY_LARGE)
        fprintf(file, "sources %u\n", policy_capacity(setup));
    fputs(run("sed -e 's|RATE|%s|' -e '%s' %s/%s.conf", rate(setup),
              setup->earns_ban ? "/^limit ssh /s/$/ unverified/" : "",
              policy->is_example ? "docs/examples" : FOLDER, policy->rules),
          file);
    MUST(fflush(file) == 0);
    return POLICY;
}

/* The sets that come before the rules, and the rules that open the chain. */
static void nftables_lists(const struct setup *setup, const char **sets, const char **rules)
{
    *sets = *rules = "";
    if (setup->policy != POLICY_LISTS)
        return;
    *sets = text("include \"%s\"", lists_nftables_file(setup->family));
    *rules = setup->family == XL_IPV4
                 ? "SOURCE @deny_hosts drop; IP saddr @deny_networks drop; SOURCE @bans drop"
                 : "SOURCE @deny_hosts drop; SOURCE @bans drop";
}

const char *policy_for_nftables(const struct setup *setup)
{
    const struct policy *policy = &policies[setup->policy];
    const char *sets, *first_rules;

    nftables_lists(setup, &sets, &first_rules);
    write_file("/run/words.sed", text("s|HOOK|type filter hook ingress device %s priority 0; %s|\n"
                                      "s|METER|type ADDRESS; size %d; flags dynamic, timeout|\n"
                                      "s|SYN|tcp flags \\& (syn \\| ack) == syn|\n"
                                      "s|RATE|%s|; s|BURST|%u|; s|MEMORY|%us|\n",
                                      rig_interface(), first_rules, TABLE_SOURCES, rate(setup),
                                      setup->packets, memory_seconds(setup)));
    run("cd " FOLDER "; { echo 'table netdev limiter {'; echo '%s'; cat %s %s.nft; echo '}'; } |"
        "sed -f /run/words.sed -f ipv%d.sed >" RULESET,
        sets, policy->is_example ? "common.nft" : "", policy->rules,
        setup->family == XL_IPV4 ? 4 : 6);
    return RULESET;
}

const char *policy_for_hashlimit(const struct setup *setup)
{
    return text("-m hashlimit --hashlimit-name sources --hashlimit-mode srcip "
                "--hashlimit-srcmask %d --hashlimit-above %s --hashlimit-burst %u "
                "--hashlimit-htable-size %d --hashlimit-htable-max %d --hashlimit-htable-expire %u",
                setup->family == XL_IPV4 ? 32 : 64, rate(setup), setup->packets, TABLE_SOURCES,
                TABLE_SOURCES, memory_seconds(setup) * 1000);
}

/* A first policy for this host. */
#include <inttypes.h>
#include <math.h>
#include <netinet/in.h>
#include <string.h>

#include "host/connections.h"
#include "host/lifelines.h"
#include "host/network.h"
#include "host/routes.h"
#include "kernel/attach/link_status.h"
#include "kernel/load/snapshot.h"
#include "policy/grammar/otherwise.h"
#include "policy/grammar/print.h"
#include "policy/grammar/rule.h"
#include "policy/text/quantity.h"
#include "suggest/advice.h"
#include "traffic/history.h"
#include "util/memory.h"

enum {
    SSH_PORT = 22,
    DNS_PORT = 53,
    DHCP_CLIENT_PORT = 68,
    NTP_PORT = 123,
    HTTP_PORT = 80,
    HTTPS_PORT = 443,
    IKE_PORT = 500,
    DHCP6_CLIENT_PORT = 546,
    FIRST_NAT_PORT = 1024,
    FIRST_CLIENT_PORT = 32768, /* of those that Linux gives out, unless it is told otherwise */
    LAST_CLIENT_PORT = 60999,
    TAILSCALE_PORT = 41641,
    FIRST_WIREGUARD_PORT = 51820,
    LAST_WIREGUARD_PORT = 51829,
    HEADROOM = 4,
    NETWORK_FACTOR = 10, /* a /24 gets as much as so many sources */
    LEAST_UDP_TOTAL = 100000,
    LEAST_SAMPLES = 3,
};

/* The most that calm traffic has come to, as far as its sample tells. It may stay zeroed. */
struct peaks {
    struct observations calm; /* with no replies, at the highest rate of its stream */
    double unsolicited;
};

static struct peaks peaks_read(const struct limiter *limiter)
{
    CLEANUP(samples_free) struct samples usual = history_usual(limiter);
    const double highest[] = {history_rate(limiter, &usual, false, PEAK_QUANTILE),
                              history_rate(limiter, &usual, true, PEAK_QUANTILE)};
    struct peaks peaks = {observations_of_calm(limiter, &usual, highest), highest[0]};

    for (size_t i = 0; i < peaks.calm.count; i++)
        if (peaks.calm.items[i].sample.marks & (XL_SAMPLE_REPLY | XL_SAMPLE_ALLOWED))
            peaks.calm.items[i].rate = 0;
    observations_sweep(&peaks.calm);
    return peaks;
}

/* Marks the TCP ports with open connections, and the protocols but TCP, UDP and ICMP. */
static void peaks_add_services(const struct peaks *peaks, bool tcp[XL_PORTS],
                               bool protocols[PROTOCOL_COUNT])
{
    size_t samples[PROTOCOL_COUNT] = {0};

    for (size_t i = 0; i < peaks->calm.count; i++) {
        const struct xl_sample *sample = &peaks->calm.items[i].sample;

        tcp[sample->port] |= !!(sample->marks & XL_SAMPLE_CONNECTED);
        if (!protocol_name(sample->protocol) && sample->protocol != IPPROTO_IGMP &&
            ++samples[sample->protocol] >= LEAST_SAMPLES)
            protocols[sample->protocol] = true;
    }
}

/* Packets a second, of the rule's busiest key. What a rule has matched, `otherwise` lacks. */
static double peaks_under(struct peaks *peaks, const struct rule *rule)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct scope scope = {
        .calm = subset_split(&arena, subset_of_all(&arena, &peaks->calm), rule, true)};
    size_t kept = 0;

    for (size_t i = 0; i < scope.calm.count; i++) {
        struct observation *each = &peaks->calm.items[scope.calm.items[i] - peaks->calm.items];

        if ((rule->otherwise && each->is_claimed) ||
            (rule_spares_connections(rule) && (each->sample.marks & XL_SAMPLE_CONNECTED)))
            scope.calm.rate -= each->rate;
        else
            scope.calm.items[kept++] = each;
        each->is_claimed |= !rule->otherwise;
    }
    scope.calm.count = kept;
    if (kept < LEAST_SAMPLES)
        return 0;
    return rule->per_total ? scope.calm.rate : spread_of(&scope, rule->key_length, 0).busiest_calm;
}

/* Whether calm traffic comes unasked to this UDP port. */
static bool peaks_show_udp_service(const struct peaks *peaks, uint16_t port)
{
    size_t samples = 0;

    for (size_t i = 0; i < peaks->calm.count; i++)
        samples += peaks->calm.items[i].sample.protocol == IPPROTO_UDP &&
                   peaks->calm.items[i].sample.port == port;
    return samples >= LEAST_SAMPLES;
}

struct host {
    FILE *out;
    struct arena arena;
    struct peaks peaks;
    struct services ports;          /* that have yet to get a rule */
    bool protocols[PROTOCOL_COUNT]; /* any others in use */
    struct address_match own;       /* its addresses, if it forwards to others */
};

static void host_free(struct host **host)
{
    arena_free(&(*host)->arena);
    observations_free(&(*host)->peaks.calm);
    ranges_free(&(*host)->own.ranges);
    free(*host);
}

/* A client's socket that is not connected looks like a service's, but for its port. */
static void leave_out_clients(struct host *host)
{
    bool is_first = true;

    for (size_t port = FIRST_CLIENT_PORT; port <= LAST_CLIENT_PORT; port++) {
        if (!host->ports.udp[port] || port == TAILSCALE_PORT ||
            (port >= FIRST_WIREGUARD_PORT && port <= LAST_WIREGUARD_PORT) ||
            peaks_show_udp_service(&host->peaks, port))
            continue;
        fprintf(host->out, "%s%zu",
                is_first ? "# These UDP ports seem to be clients'. Give a rule to any that is a "
                           "service: "
                         : ",",
                port);
        host->ports.udp[port] = is_first = false;
    }
    fputs(is_first ? "" : "\n", host->out);
}

/* Takes the listed ports, up to a 0, out of `ports`; or with NULL, all that are left. */
static struct number_match take_ports(struct host *host, bool *ports, const uint16_t *listed)
{
    bool *taken = arena_allocate(&host->arena, XL_PORTS, sizeof(*taken));

    for (size_t i = 0; listed ? listed[i] : i < XL_PORTS; i++) {
        const size_t port = listed ? listed[i] : i;

        taken[port] = ports[port];
        ports[port] = false;
    }
    return numbers_where(&host->arena, taken);
}

enum key {
    EACH_SOURCE,
    EACH_NETWORK,
    ALL_SOURCES,
};

/* What a rule is before its peaks are known. */
struct template
{
    const char *name;
    double rate;
    double burst_seconds; /* 0 for one */
    enum key key;
};

static void print_rule(struct host *host, struct rule rule, struct template template)
{
    rule.per_total = template.key == ALL_SOURCES;
    rule.key_length[XL_IPV4] = template.key == EACH_NETWORK ? 24 : SOURCE_LENGTH_IPV4;
    rule.key_length[XL_IPV6] = template.key == EACH_NETWORK ? 48 : SOURCE_LENGTH_IPV6;

    const double peak = peaks_under(&host->peaks, &rule);

    snprintf(rule.name, sizeof(rule.name), "%s", template.name);
    rule.rate = (struct rate){rate_rounded(fmax(template.rate, HEADROOM * peak)), 1000};
    rule.algorithm = XL_BUCKET;
    rule.burst = (uint64_t)((double)rule.rate.amount * fmax(template.burst_seconds, 1));
    rule.verified = is_verified_by_default(&rule);
    if (rule.otherwise)
        rule.to = host->own;
    if (HEADROOM * peak > template.rate)
        fprintf(host->out, "# Raised, for a peak of about %.0f a second.\n", peak);
    rule_print(&rule, "", host->out);
}

static struct rule rule_at(uint8_t protocol, enum xl_unit unit, struct number_match ports)
{
    struct rule rule = {.unit = unit, .port = ports};

    rule.protocols[protocol] = true;
    return rule;
}

/* An attacker who has one address often has its neighbours too. */
static void print_network_rule(struct host *host, struct rule rule, struct template of_source)
{
    AUTO_FREE char *name = format_text("%s-net", of_source.name);

    print_rule(host, rule,
               (struct template){name, NETWORK_FACTOR * of_source.rate, of_source.burst_seconds,
                                 EACH_NETWORK});
}

static void print_tcp_service(struct host *host, struct number_match ports, const char *name)
{
    const struct rule rule = rule_at(IPPROTO_TCP, XL_CONNECTIONS, ports);
    const struct template template = {name, 50, 8, EACH_SOURCE};

    print_rule(host, rule, template);
    print_network_rule(host, rule, template);
}

static void print_cap(const struct host *host, const char *name, uint64_t amount,
                      struct number_match ports)
{
    struct rule rule = rule_at(IPPROTO_TCP, XL_OPEN, ports);
    AUTO_FREE char *words = rule_match_words(&rule);

    if (ports.count)
        fprintf(host->out, "limit %s %" PRIu64 " open%s\n", name, amount, words);
}

static void print_tcp(struct host *host, uint16_t login_port)
{
    const struct number_match all = numbers_where(&host->arena, host->ports.tcp);
    const struct number_match ssh =
        take_ports(host, host->ports.tcp, (uint16_t[]){SSH_PORT, login_port, 0});
    const struct number_match web =
        take_ports(host, host->ports.tcp, (uint16_t[]){HTTP_PORT, HTTPS_PORT, 0});
    const struct number_match dns =
        host->ports.tcp[DNS_PORT] ? one_number(&host->arena, DNS_PORT) : (struct number_match){0};
    const struct number_match others = take_ports(host, host->ports.tcp, NULL);

    if (ssh.count) {
        const struct rule rule = rule_at(IPPROTO_TCP, XL_CONNECTIONS, ssh);
        AUTO_FREE char *words = rule_match_words(&rule);

        fprintf(host->out,
                "\n# Forged SYNs earn no ban, and a ban never cuts an open login.\n"
                "limit ssh 60/min connections%s bucket ban 15min\n",
                words);
    }
    if (web.count) {
        fputs("\n# Behind a CDN or a load balancer, allow its addresses too.\n", host->out);
        print_tcp_service(host, web, "web");
    }
    if (others.count) {
        fputs("\n# The other TCP services.\n", host->out);
        print_tcp_service(host, others, "tcp");
    }
    if (ssh.count || web.count || dns.count)
        fputs("\n# Connections that one source may hold open at once.\n", host->out);
    print_cap(host, "ssh-open", 100, ssh);
    print_cap(host, "web-open", 1000, web);
    print_cap(host, "dns-open", 100, dns);
    if (all.count) {
        fputs("\n# Packets of TCP. The guards hold forged SYNs, and TCP of no connection.\n",
              host->out);
        print_rule(host, rule_at(IPPROTO_TCP, XL_PACKETS, all),
                   (struct template){"tcp-data", 200000, 0, EACH_SOURCE});
    }
}

static void print_udp_service(struct host *host, struct number_match ports, const char *name,
                              double rate, enum xl_action action)
{
    const struct template template = {name, rate, 0, EACH_SOURCE};
    struct rule rule = rule_at(IPPROTO_UDP, XL_PACKETS, ports);
    AUTO_FREE char *total_name = format_text("%s-all", name);

    if (!ports.count)
        return;
    rule.action = action;
    print_rule(host, rule, template);
    if (NETWORK_FACTOR * rate < LEAST_UDP_TOTAL)
        print_network_rule(host, rule, template);
    print_rule(host, rule,
               (struct template){total_name, fmax(LEAST_UDP_TOTAL, 2 * rate), 0, ALL_SOURCES});
}

/* For reflectors' ports from `first` up to `end`. Some clients send from their service's own. */
static struct rule reflection_rule(struct host *host, uint32_t first, uint32_t end)
{
    bool *is_reflector = arena_allocate(&host->arena, XL_PORTS, sizeof(*is_reflector));
    struct rule rule = rule_at(IPPROTO_UDP, XL_PACKETS, (struct number_match){0});

    for (uint32_t port = first; port < end; port++)
        is_reflector[port] = is_notorious_reflector(port) && !host->ports.udp[port];
    rule.source_port = numbers_where(&host->arena, is_reflector);
    return rule;
}

static void print_udp(struct host *host, enum xl_action dns_action)
{
    const struct rule reflected = reflection_rule(host, 0, FIRST_NAT_PORT);
    struct rule amplified = reflection_rule(host, FIRST_NAT_PORT, XL_PORTS);

    host->protocols[IPPROTO_ESP] |= host->ports.udp[IKE_PORT];
    host->ports.udp[DHCP_CLIENT_PORT] = host->ports.udp[DHCP6_CLIENT_PORT] = false;
    amplified.port = numbers_where(&host->arena, host->ports.udp);
    amplified.port.negated = amplified.port.count;
    if (amplified.port.count)
        fputs("\n# UDP can be forged, so it has ceilings too, under which regulars go first.\n",
              host->out);
    print_udp_service(host, take_ports(host, host->ports.udp, (uint16_t[]){DNS_PORT, 0}), "dns",
                      1000, dns_action);
    print_udp_service(host, take_ports(host, host->ports.udp, (uint16_t[]){NTP_PORT, 0}), "ntp",
                      100, XL_DROP);
    print_udp_service(host, take_ports(host, host->ports.udp, (uint16_t[]){HTTPS_PORT, 0}), "quic",
                      50000, XL_DROP);
    print_udp_service(host, take_ports(host, host->ports.udp, NULL), "udp", 100000, XL_DROP);
    fputs("\n# Answers that this host never asked for, from services that reflect floods.\n",
          host->out);
    if (reflected.source_port.count)
        print_rule(host, reflected, (struct template){"reflected", 100, 0, ALL_SOURCES});
    if (!amplified.source_port.count)
        return;
    fputs("# A real client can be given these ports by its NAT, so services are left out.\n",
          host->out);
    print_rule(host, amplified, (struct template){"amplified", 100, 0, ALL_SOURCES});
}

static void print_rest(struct host *host)
{
    struct rule tunnels = {0}, ping = rule_at(IPPROTO_ICMP, XL_PACKETS, (struct number_match){0});
    struct rule rest = {.otherwise = true};

    memcpy(tunnels.protocols, host->protocols, sizeof(tunnels.protocols));
    if (memchr(tunnels.protocols, true, sizeof(tunnels.protocols))) {
        fputs("\n# Tunnels, and the other protocols in use.\n", host->out);
        print_rule(host, tunnels, (struct template){"tunnels", 200000, 0, EACH_SOURCE});
    }
    ping.protocols[IPPROTO_ICMPV6] = true;
    fputc('\n', host->out);
    print_rule(host, ping, (struct template){"ping", 10, 2, EACH_SOURCE});
    print_rule(host, ping, (struct template){"ping-all", 1000, 0, ALL_SOURCES});
    fputs("\n# Scans and strays. Give any UDP service that starts later a rule of its own.\n",
          host->out);
    memset(rest.protocols, true, sizeof(rest.protocols));
    print_rule(host, rest, (struct template){"rest", 100, 0, EACH_SOURCE});
    print_rule(host, rest, (struct template){"rest-all", 1000, 0, ALL_SOURCES});
}

static enum result print_interfaces(const struct limiter *limiter, FILE *out)
{
    struct link_status links[XL_MAX_LINKS];
    struct uplinks uplinks = {0};
    size_t count = 0;

    if (limiter_is_loaded(limiter))
        TRY(links_status(limiter, links, &count));
    for (size_t i = 0; i < count; i++)
        if (link_has_program(&links[i]) && !links[i].elsewhere)
            uplinks_add(&uplinks, links[i].name);
    if (!uplinks.count)
        uplinks = uplinks_find();
    if (!uplinks.count)
        fputs("\n# There is no default route, so name the public interface here.\n"
              "# interface eth0",
              out);
    fputc('\n', out);
    for (size_t i = 0; i < uplinks.count; i++) {
        fputs("interface ", out);
        word_print(uplinks.names[i], out);
        fputc('\n', out);
    }
    return RESULT_OK;
}

static void print_login(uint16_t port, FILE *out)
{
    CLEANUP(lifelines_free) struct statement_context context = lifelines_find(false);
    char text[PREFIX_TEXT_SIZE];

    for (size_t i = 0; i < context.lifeline_count; i++)
        if (context.lifelines[i].is_login)
            fprintf(out, "\n# The address that you have logged in from.\nallow %s tcp port %u\n",
                    prefix_format(context.lifelines[i].address, text), port ?: SSH_PORT);
}

/* `otherwise` with no `to` would hold its guests to the host's own services. */
static void keep_to_own_addresses(struct host *host)
{
    CLEANUP(own_addresses_free) struct own_addresses own = own_addresses_find();

    for (size_t i = 0; i < own.count; i++)
        if (strcmp(own.items[i].interface, "lo") != 0 &&
            xl_scope_of(own.items[i].address.family, own.items[i].address.address.high) !=
                XL_SCOPE_LINK_LOCAL)
            APPEND(host->own.ranges.items, host->own.ranges.count,
                   prefix_range(own.items[i].address));
    ranges_sort(&host->own.ranges);
    fputs("# This host forwards packets, so the rules for all else name its own addresses. Guests\n"
          "# with addresses of their own need rules like those of the example for a router.\n",
          host->out);
}

enum result first_policy_print(const struct limiter *limiter, FILE *out)
{
    CLEANUP(host_free) struct host *host = allocate(1, sizeof(*host));
    const uint16_t port = login_port();
    char rate[QUANTITY_TEXT_SIZE];

    host->out = out;
    services_add_listening(&host->ports);
    tunnel_protocols_find(host->protocols);
    if (limiter_is_loaded(limiter))
        host->peaks = peaks_read(limiter);
    peaks_add_services(&host->peaks, host->ports.tcp, host->protocols);
    fprintf(out,
            "# A first policy for this host, from what listens here%s.\n"
            "# Try it first with: xdplimit apply FILE --observe\n",
            host->peaks.calm.count ? ", what NAT publishes and the peaks seen"
                                   : " and what NAT publishes");
    leave_out_clients(host);
    services_add_published(&host->ports);

    const enum xl_action dns_action = host->ports.tcp[DNS_PORT] ? XL_TRUNCATE : XL_DROP;

    if (host_forwards())
        keep_to_own_addresses(host);
    TRY(print_interfaces(limiter, out));
    print_login(port, out);
    print_tcp(host, port);
    print_udp(host, dns_action);
    print_rest(host);
    fprintf(out,
            "\n# With 'xdplimit serve' running, this answers floods that these rules let in.\n"
            "# defend %s\n",
            rate_format(
                (struct rate){rate_rounded(fmax(HEADROOM * host->peaks.unsolicited, 20000)), 1000},
                XL_PACKETS, rate));
    return RESULT_OK;
}

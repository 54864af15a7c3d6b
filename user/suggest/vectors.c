/* Cutting traffic into kinds: by protocol, by the service that reflects it, and by its target. */
#include <math.h>
#include <netinet/in.h>
#include <string.h>

#include "policy/grammar/details.h"
#include "policy/grammar/print.h"
#include "suggest/advice.h"
#include "util/memory.h"

/* Of all that gets in. */
#define LEAST_SHARE 0.005

enum {
    MOST_LISTED_PORTS = 8,
    MOST_USUAL_PORTS = 24,
    IPPROTO_OSPF = 89,
    IPPROTO_VRRP = 112,
};

static const struct {
    uint16_t port;
    bool is_notorious;
    const char *name;
    const char *title;
} reflectors[] = {
    {17, true, "qotd", "QOTD"},
    {19, true, "chargen", "Chargen"},
    {53, true, "dns", "DNS"},
    {69, true, "tftp", "TFTP"},
    {111, true, "portmap", "Portmap"},
    {123, true, "ntp", "NTP"},
    {137, true, "netbios", "NetBIOS"},
    {161, true, "snmp", "SNMP"},
    {389, true, "cldap", "CLDAP"},
    {427, false, "slp", "SLP"},
    {520, false, "rip", "RIP"},
    {1194, false, "openvpn", "OpenVPN"},
    {1434, false, "mssql", "MS SQL"},
    {1900, true, "ssdp", "SSDP"},
    {3283, false, "arms", "ARMS"},
    {3389, false, "rdp", "RDP"},
    {3478, false, "stun", "STUN"},
    {3702, true, "wsd", "WS-Discovery"},
    {5353, false, "mdns", "mDNS"},
    {5683, false, "coap", "CoAP"},
    {10001, false, "ubiquiti", "Ubiquiti"},
    {11211, true, "memcached", "Memcached"},
};

struct cutter {
    const struct evidence *evidence;
    struct advice *advice;
    struct arena *arena;
    struct scope rest; /* what no vector has taken */
};

static struct rule rule_for(uint8_t protocol)
{
    struct rule rule = {0};

    rule.protocols[protocol] = true;
    return rule;
}

/* Calm traffic stays whole, as a later rule would match it whatever an earlier one does. */
static void take(struct cutter *cutter, const struct rule *rule, struct vector vector)
{
    vector.scope = scope_within(cutter->arena, &cutter->rest, rule);
    vector_answer(cutter->evidence, vector, cutter->advice);
    cutter->rest.flood = subset_split(cutter->arena, cutter->rest.flood, rule, false);
}

static bool has_grown(const struct cutter *cutter, double flood, double calm)
{
    return flood - calm >= LEAST_SHARE * cutter->advice->rate && flood >= 2 * calm;
}

static size_t reflector_at(uint16_t port)
{
    size_t index = 0;

    while (index < ARRAY_SIZE(reflectors) && reflectors[index].port != port)
        index++;
    return index;
}

bool is_notorious_reflector(uint16_t port)
{
    const size_t index = reflector_at(port);

    return index < ARRAY_SIZE(reflectors) && reflectors[index].is_notorious;
}

static void take_reflection(struct cutter *cutter, struct number_match ports)
{
    struct rule rule = rule_for(IPPROTO_UDP);
    AUTO_FREE char *title = NULL;
    size_t size = 0, count = 0, index = 0;
    FILE *out = memory_stream(&title, &size);

    for (size_t i = 0; i < ports.count; i++) {
        for (uint32_t port = ports.ranges[i].first; port <= ports.ranges[i].last; port++) {
            const bool is_last = i + 1 == ports.count && port == ports.ranges[i].last;

            index = reflector_at(port);
            fputs(count++ ? (is_last ? " and " : ", ") : "", out);
            if (index < ARRAY_SIZE(reflectors))
                fputs(reflectors[index].title, out);
            else
                fprintf(out, "%s %u", count > 1 ? "port" : "Port", port);
        }
    }
    fputs(" reflection", out);
    fclose(out);
    rule.source_port = ports;
    take(cutter, &rule,
         (struct vector){.name = count == 1 && index < ARRAY_SIZE(reflectors)
                                     ? reflectors[index].name
                                     : "reflection",
                         .title = count > MOST_LISTED_PORTS ? "Reflection of many kinds" : title,
                         .may_drop = true});
}

/* The port that a reflector answers from is the one thing about it that the attacker cannot set. */
static void cut_reflection(struct cutter *cutter)
{
    const struct rule udp = rule_for(IPPROTO_UDP);
    const struct scope scope = scope_within(cutter->arena, &cutter->rest, &udp);
    const double *flood = subset_histogram(cutter->arena, scope.flood, FIELD_SOURCE_PORT);
    const double *calm = subset_histogram(cutter->arena, scope.calm, FIELD_SOURCE_PORT);
    bool *is_new = arena_allocate(cutter->arena, XL_PORTS, sizeof(*is_new));

    for (size_t port = 0; port < XL_PORTS; port++) {
        if (!has_grown(cutter, flood[port], calm[port]) ||
            (port >= IPPORT_RESERVED && reflector_at(port) == ARRAY_SIZE(reflectors)))
            continue;
        is_new[port] = !(calm[port] > 0);
        if (!is_new[port])
            take_reflection(cutter, one_number(cutter->arena, port));
    }

    const struct number_match ports = numbers_where(cutter->arena, is_new);

    if (ports.count)
        take_reflection(cutter, ports);
}

/* Marks the ports with the most traffic, as long as each has `least`. Returns their rate. */
static double mark_busiest(const double *rates, size_t most, double least, bool *is_marked)
{
    double sum = 0;

    for (size_t count = 0; count < most; count++) {
        size_t busiest = XL_PORTS;

        for (size_t port = 0; port < XL_PORTS; port++)
            if (!is_marked[port] && rates[port] > (busiest < XL_PORTS ? rates[busiest] : least))
                busiest = port;
        if (busiest == XL_PORTS)
            break;
        is_marked[busiest] = true;
        sum += rates[busiest];
    }
    return sum;
}

/* The few ports that nearly all of a scope's flood goes to, or none. */
static struct number_match aim_of(struct cutter *cutter, const struct scope *scope)
{
    double *excess = subset_histogram(cutter->arena, scope->flood, FIELD_PORT);
    const double *calm = subset_histogram(cutter->arena, scope->calm, FIELD_PORT);
    bool *is_aim = arena_allocate(cutter->arena, XL_PORTS, sizeof(*is_aim));
    double total = 0;

    for (size_t port = 0; port < XL_PORTS; port++)
        total += excess[port] = fmax(excess[port] - 2 * calm[port], 0);
    if (mark_busiest(excess, MOST_LISTED_PORTS, 0.02 * total, is_aim) < 0.97 * total)
        return (struct number_match){0};
    return numbers_where(cutter->arena, is_aim);
}

static void take_aimed(struct cutter *cutter, struct rule rule, struct vector vector)
{
    const struct scope scope = scope_within(cutter->arena, &cutter->rest, &rule);
    const struct number_match aim = aim_of(cutter, &scope);
    const bool is_one = aim.count == 1 && aim.ranges->first == aim.ranges->last;
    AUTO_FREE char *title =
        is_one ? format_text("%s at port %u", vector.title, aim.ranges->first)
               : format_text("%s at %s ports", vector.title, aim.count ? "a few" : "random");

    vector.title = title;
    vector.may_drop &= aim.count > 0;
    /* A guest's services are not known here. */
    vector.has_service = vector.may_drop && cutter->evidence->forwards;
    vector.may_drop &= !vector.has_service;
    rule.port = aim.count ? aim : rule.port;
    take(cutter, &rule, vector);
}

/* Each port that is in use is a kind of its own, and all the others are one. */
static void cut_udp(struct cutter *cutter)
{
    struct rule rule = rule_for(IPPROTO_UDP);
    const struct scope scope = scope_within(cutter->arena, &cutter->rest, &rule);
    const double *flood = subset_histogram(cutter->arena, scope.flood, FIELD_PORT);
    const double *calm = subset_histogram(cutter->arena, scope.calm, FIELD_PORT);
    bool *is_usual = arena_allocate(cutter->arena, XL_PORTS, sizeof(*is_usual));

    mark_busiest(calm, MOST_USUAL_PORTS, 0.001 * cutter->advice->calm_rate, is_usual);
    for (size_t port = 0; port < XL_PORTS; port++) {
        is_usual[port] |= cutter->evidence->services.udp[port];
        if (!is_usual[port] || !has_grown(cutter, flood[port], calm[port] / 2))
            continue;

        AUTO_FREE char *name = format_text("udp-%zu", port);
        AUTO_FREE char *title = format_text("UDP flood at port %zu", port);

        rule.port = one_number(cutter->arena, port);
        take(cutter, &rule, (struct vector){.name = name, .title = title, .has_service = true});
    }
    rule.port = numbers_where(cutter->arena, is_usual);
    rule.port.negated = rule.port.count > 0;
    take_aimed(cutter, rule,
               (struct vector){.name = "udp", .title = "UDP flood", .may_drop = true});
}

static void cut_tcp(struct cutter *cutter)
{
    struct rule rule = rule_for(IPPROTO_TCP);

    rule.unit = XL_CONNECTIONS;
    take_aimed(cutter, rule, (struct vector){.name = "syn", .title = "SYN flood"});
    rule.unit = XL_PACKETS;
    rule.stray = true;
    take(cutter, &rule, (struct vector){.name = "stray", .title = "TCP of no connection"});
}

static void cut_icmp(struct cutter *cutter)
{
    struct rule rule = rule_for(IPPROTO_ICMP);
    double rates[32] = {0};

    rule.protocols[IPPROTO_ICMPV6] = true;

    const struct scope scope = scope_within(cutter->arena, &cutter->rest, &rule);
    double named = 0;

    for (size_t i = 0; i < scope.flood.count; i++) {
        const struct fields *fields = &scope.flood.items[i]->fields;
        const uint32_t bit =
            icmp_type_name_bit(fields->destination.family, fields->numbers[FIELD_ICMP_TYPE]);

        if (bit)
            rates[__builtin_ctz(bit)] += scope.flood.items[i]->rate;
    }
    for (size_t name = 0; name < ARRAY_SIZE(rates); name++) {
        if (rates[name] >= 0.05 * scope.flood.rate && rates[name] > 0) {
            rule.icmp_type.names |= 1U << name;
            named += rates[name];
        }
    }
    if (named < 0.95 * scope.flood.rate)
        rule.icmp_type.names = 0;
    take(cutter, &rule, (struct vector){.name = "icmp", .title = "ICMP flood"});
}

static bool is_everyday(size_t protocol)
{
    return protocol_name((int32_t)protocol) != NULL;
}

/* Routers' hellos are too few to be sure of a sample, and too important to lose. */
static void cut_other_protocols(struct cutter *cutter)
{
    const double *flood = subset_histogram(cutter->arena, cutter->rest.flood, FIELD_PROTOCOL);
    const double *calm = subset_histogram(cutter->arena, cutter->rest.calm, FIELD_PROTOCOL);
    struct rule heavy = {0}, unusual = {0};
    double unusual_rate = 0;

    for (size_t protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        unusual.protocols[protocol] = !is_everyday(protocol) && !(calm[protocol] > 0) &&
                                      protocol != IPPROTO_OSPF && protocol != IPPROTO_VRRP;
        unusual_rate += unusual.protocols[protocol] ? flood[protocol] : 0;
    }
    for (size_t protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        heavy.protocols[protocol] = unusual.protocols[protocol] && flood[protocol] > 0 &&
                                    flood[protocol] >= 0.05 * unusual_rate;
    if (subset_rate_under(cutter->rest.flood, &heavy) >= 0.97 * unusual_rate)
        take(cutter, &heavy, (struct vector){.name = "proto", .title = "Unusual protocol"});
    else
        take(cutter, &unusual, (struct vector){.name = "proto", .title = "Random protocols"});
    for (size_t protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
        const struct rule rule = rule_for(protocol);

        if (is_everyday(protocol) || unusual.protocols[protocol] ||
            flood[protocol] - calm[protocol] < 0.05 * cutter->advice->rate)
            continue;

        AUTO_FREE char *name = format_text("proto-%zu", protocol);
        AUTO_FREE char *title = format_text("Flood of protocol %zu", protocol);

        take(cutter, &rule, (struct vector){.name = name, .title = title, .has_service = true});
    }
}

/* Those that are left have no first, and so no ports. */
static void cut_orphans(struct cutter *cutter)
{
    struct rule rule = {.fragment = true};
    double rates[PROTOCOL_COUNT] = {0};

    for (size_t i = 0; i < cutter->rest.flood.count; i++) {
        const struct observation *each = cutter->rest.flood.items[i];

        if (each->sample.marks & XL_SAMPLE_LATER_FRAGMENT)
            rates[each->sample.protocol] += each->rate;
    }
    for (size_t protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        rule.protocols[protocol] = has_grown(cutter, rates[protocol], 0);
    take(cutter, &rule, (struct vector){.name = "fragments", .title = "Flood of fragments"});
}

void vectors_answer(const struct evidence *evidence, struct advice *advice)
{
    struct cutter cutter = {evidence, advice, &advice->arena, .rest.rule.name = ""};

    cutter.rest.flood = subset_of_all(cutter.arena, &evidence->flood);
    cutter.rest.calm = subset_of_all(cutter.arena, &evidence->calm);
    cut_orphans(&cutter);
    cut_reflection(&cutter);
    cut_udp(&cutter);
    cut_tcp(&cutter);
    cut_icmp(&cutter);
    cut_other_protocols(&cutter);
}

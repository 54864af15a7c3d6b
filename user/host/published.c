/* A host has NAT rules only by way of these programs, so one that is missing has none to list. */
#include <jansson.h>
#include <string.h>

#include "host/connections.h"
#include "policy/grammar/match.h"
#include "util/memory.h"

#define IN_SYSTEM_PATH "PATH=$PATH:/usr/sbin:/sbin; exec 2>/dev/null; "

/* The ports of one rule, for each protocol that it may be for. */
struct publication {
    const json_t *ruleset;
    bool names_tcp;
    bool names_udp;
    struct number_match ports;
    bool translates;
};

static void close_pipe(FILE **pipe)
{
    if (*pipe)
        pclose(*pipe);
}

static void publish(struct publication *rule, struct services *services)
{
    for (size_t i = 0; i < rule->ports.count && rule->translates; i++) {
        for (size_t port = rule->ports.ranges[i].first; port <= rule->ports.ranges[i].last;
             port++) {
            services->tcp[port] |= rule->names_tcp || !rule->names_udp;
            services->udp[port] |= rule->names_udp || !rule->names_tcp;
        }
    }
    free(rule->ports.ranges);
}

static void note_protocol(struct publication *rule, const char *name)
{
    rule->names_tcp |= name && !strcmp(name, "tcp");
    rule->names_udp |= name && !strcmp(name, "udp");
}

static const json_t *elements_of(const json_t *ruleset, const char *name)
{
    for (size_t i = 0; i < json_array_size(ruleset); i++) {
        const json_t *item = json_array_get(ruleset, i);
        const json_t *set = json_object_get(item, "set") ?: json_object_get(item, "map");

        if (!strcmp(json_string_value(json_object_get(set, "name")) ?: "", name))
            return json_object_get(set, "elem");
    }
    return NULL;
}

static void add_element(struct publication *rule, const json_t *element)
{
    /* That of a map is a pair. */
    const json_t *key = json_is_array(element) ? json_array_get(element, 0) : element;
    const json_t *range = json_object_get(key, "range");
    const json_t *first = range ? json_array_get(range, 0) : key;
    const json_t *last = range ? json_array_get(range, 1) : key;

    if (json_is_integer(first) && json_is_integer(last))
        APPEND(rule->ports.ranges, rule->ports.count,
               ((struct number_range){json_integer_value(first), json_integer_value(last)}));
}

/* If `field` is the destination port, adds those of a number, a range, a set or a map. */
static void add_ports(struct publication *rule, const json_t *field, const json_t *value)
{
    const json_t *payload = json_object_get(field, "payload");
    const char *name = json_string_value(value);
    const json_t *elements =
        name && *name == '@' ? elements_of(rule->ruleset, name + 1) : json_object_get(value, "set");

    if (strcmp(json_string_value(json_object_get(payload, "field")) ?: "", "dport") != 0)
        return;
    note_protocol(rule, json_string_value(json_object_get(payload, "protocol")));
    for (size_t i = 0; i < json_array_size(elements); i++)
        add_element(rule, json_array_get(elements, i));
    add_element(rule, value);
}

static void read_expression(struct publication *rule, const json_t *expression)
{
    const json_t *match = json_object_get(expression, "match");
    const json_t *nat =
        json_object_get(expression, "dnat") ?: json_object_get(expression, "redirect");
    const json_t *map = json_object_get(json_object_get(nat, "addr"), "map");

    rule->translates |= nat != NULL;
    if (map)
        add_ports(rule, json_object_get(map, "key"), json_object_get(map, "data"));
    if (match && strcmp(json_string_value(json_object_get(match, "op")) ?: "", "!=") != 0) {
        add_ports(rule, json_object_get(match, "left"), json_object_get(match, "right"));
        note_protocol(rule, json_string_value(json_object_get(match, "right")));
    }
}

static void read_nftables(struct services *services)
{
    /* NOLINTNEXTLINE(cert-env33-c): a fixed command */
    CLEANUP(close_pipe) FILE *in = popen(IN_SYSTEM_PATH "nft --json list ruleset", "re");
    json_auto_t *all = in ? json_loadf(in, 0, NULL) : NULL;
    const json_t *ruleset = json_object_get(all, "nftables");

    for (size_t i = 0; i < json_array_size(ruleset); i++) {
        const json_t *expressions =
            json_object_get(json_object_get(json_array_get(ruleset, i), "rule"), "expr");
        struct publication rule = {.ruleset = ruleset};

        for (size_t j = 0; j < json_array_size(expressions); j++)
            read_expression(&rule, json_array_get(expressions, j));
        publish(&rule, services);
    }
}

/* As in "-A DOCKER ! -i docker0 -p tcp -m tcp --dport 8080 -j DNAT --to-destination ...". */
static void read_iptables_rule(char *line, struct services *services)
{
    struct publication rule = {0};
    const char *option = "", *before = "";

    for (char *word; (word = strsep(&line, " \n")); before = option, option = word) {
        CLEANUP(words_free) struct words words = {0};

        if (!strcmp(option, "-p"))
            note_protocol(&rule, word);
        if (!strcmp(option, "-j"))
            rule.translates = !strcmp(word, "DNAT") || !strcmp(word, "REDIRECT");
        if (strncmp(option, "--dport", strlen("--dport")) != 0 || !strcmp(before, "!"))
            continue;
        for (char *colon; (colon = strchr(word, ':'));)
            *colon = '-';
        if (*word && words_split(&words, word) == RESULT_OK)
            (void)numbers_parse(&words, &port_numbers, &rule.ports);
    }
    publish(&rule, services);
}

void services_add_published(struct services *services)
{
    /* NOLINTNEXTLINE(cert-env33-c): likewise */
    CLEANUP(close_pipe) FILE *in = popen(IN_SYSTEM_PATH "iptables-save; ip6tables-save", "re");
    AUTO_FREE char *line = NULL;
    size_t size = 0;

    while (in && getline(&line, &size, in) > 0)
        read_iptables_rule(line, services);
    read_nftables(services);
}

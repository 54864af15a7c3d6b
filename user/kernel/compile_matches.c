/* The masks and address tables that tell which rules a packet matches. */
#include <string.h>

#include "host/network.h"
#include "kernel/compile.h"
#include "util/memory.h"

struct layers {
    struct layer *items;
    size_t count;
};

static void add_ports(__u64 by_port[XL_PORTS], const struct port_match *match, uint64_t bit)
{
    if (!match->count || match->negated)
        for (size_t port = 0; port < XL_PORTS; port++)
            by_port[port] |= bit;
    for (size_t i = 0; i < match->count; i++)
        for (size_t port = match->ranges[i].first; port <= match->ranges[i].last; port++)
            by_port[port] = match->negated ? by_port[port] & ~bit : by_port[port] | bit;
}

static void add_packet_match(struct compilation *compilation, const struct rule *rule, uint64_t bit)
{
    struct xl_policy *compiled = compilation->compiled;

    for (size_t link = 0; link < XL_MAX_LINKS; link++)
        if (!*rule->interface || !strcmp(rule->interface, compilation->control->links[link].name))
            compiled->by_link[link] |= bit;
    for (size_t protocol = 0; protocol < XL_PROTOCOLS; protocol++)
        compiled->by_protocol[protocol] |= rule->protocols[protocol] ? bit : 0;
    add_ports(compiled->by_port, &rule->port, bit);
    add_ports(compiled->by_source_port, &rule->source_port, bit);
    compiled->with_ports |= rule->port.count || rule->source_port.count ? bit : 0;
    compiled->with_source_ports |= rule->source_port.count ? bit : 0;
    compiled->with_to |= rule->to.count ? bit : 0;
    compiled->connections |= rule->unit == XL_CONNECTIONS ? bit : 0;
    compiled->replies |= rule->replies ? bit : 0;
}

static void add_match(struct compilation *compilation, const struct rule *rule, uint64_t bit)
{
    struct xl_policy *compiled = compilation->compiled;

    compiled->all |= bit;
    compiled->enforcing |= rule->action != XL_OBSERVE ? bit : 0;
    compiled->otherwise |= rule->otherwise ? bit : 0;
    if (rule->from.ranges.count || rule->from.tier_count) {
        compiled->with_from |= bit;
        compiled->not_from |= rule->from.negated ? bit : 0;
    }
    if (rule->unit == XL_REQUESTS)
        compiled->requests |= bit;
    else
        add_packet_match(compilation, rule, bit);
}

static void add_layer(struct layers *layers, const struct ranges *ranges, uint64_t rules,
                      uint32_t listed)
{
    if (ranges->count && (rules || listed))
        APPEND(layers->items, layers->count, ((struct layer){ranges, rules, listed}));
}

static void build_tables(struct xl_address_table tables[XL_FAMILIES], struct layers layers,
                         struct cells *cells)
{
    for (enum xl_family family = 0; family < XL_FAMILIES; family++) {
        CLEANUP(spans_free) struct spans spans = spans_flatten(layers.items, layers.count, family);

        address_table_build(&tables[family], &spans, cells);
    }
    free(layers.items);
}

void compile_matches(struct compilation *compilation)
{
    const struct policy *policy = compilation->policy;
    struct xl_policy *compiled = compilation->compiled;
    struct layers sources = {0}, destinations = {0};

    for (size_t number = 0; number < compiled->rule_count; number++) {
        const struct rule *rule = &policy->rules[compiled->rules[number].position];

        add_match(compilation, rule, 1ULL << number);
        add_layer(&sources, &rule->from.ranges, 1ULL << number, 0);
        add_layer(&destinations, &rule->to, 1ULL << number, 0);
    }
    for (size_t i = 0; i < policy->list_count; i++) {
        const struct list *list = &policy->lists[i];

        if (list->kind == LIST_TIER) {
            add_layer(&sources, &list->entries, rules_naming_tier(policy, compiled, list->tier), 0);
        } else {
            add_layer(&sources, &list->entries, 0,
                      list->kind == LIST_ALLOW ? XL_LISTED_ALLOW : XL_LISTED_DENY);
            compiled->has_lists = true;
        }
    }
    build_tables(compiled->sources, sources, &compilation->cells);
    build_tables(compiled->destinations, destinations, &compilation->cells);
    compiled->first_ephemeral_port = first_ephemeral_port();
}

/* The address tables. Those of list files are built apart, as they are long and seldom change. */
#include <string.h>
#include <sys/param.h>

#include "kernel/compile/compile.h"
#include "util/memory.h"

struct layers {
    struct layer *items;
    size_t count;
    struct ranges *made; /* those that belong to no list */
    size_t made_count;
};

/* Where a rule looks for an address. */
enum side {
    SIDE_FROM,
    SIDE_EXCEPT,
    SIDE_TO,
};

static void layers_free(struct layers *layers)
{
    for (size_t i = 0; i < layers->made_count; i++)
        ranges_free(&layers->made[i]);
    free(layers->made);
    free(layers->items);
}

static void add_layer(struct layers *layers, const struct ranges *ranges, uint64_t rules,
                      uint32_t listed)
{
    if (ranges->count && (rules || listed))
        APPEND(layers->items, layers->count, ((struct layer){ranges, rules, listed}));
}

static struct prefix client_at(const struct xl_policy *compiled, struct xl_address address)
{
    return compiled_untranslate(compiled, (struct prefix){address, XL_IPV6, family_bits(XL_IPV6)});
}

/* The IPv4 clients that a list names by their addresses behind a translator, unless it is all. */
static struct ranges translated_clients(const struct xl_policy *compiled,
                                        const struct ranges *ranges)
{
    struct ranges clients = {0};

    for (size_t i = 0; i < ranges->count; i++) {
        const struct range range = ranges->items[i];
        const struct prefix first = range.family == XL_IPV6 ? client_at(compiled, range.first)
                                                            : (struct prefix){.family = XL_IPV6};

        if (first.family != XL_IPV4)
            continue;

        const struct prefix last = client_at(compiled, range.last);
        const struct range inside = {first.address, prefix_range(last).last, XL_IPV4};

        if (last.family == XL_IPV4 && !xl_address_below(last.address, first.address) &&
            !range_contains(inside, prefix_range((struct prefix){.family = XL_IPV4})))
            APPEND(clients.items, clients.count, inside);
    }
    ranges_sort(&clients);
    return clients;
}

static void add_translated(const struct xl_policy *compiled, struct layers *layers)
{
    layers->made_count = layers->count;
    layers->made = allocate(layers->count, sizeof(*layers->made));
    for (size_t i = 0; i < layers->made_count; i++) {
        const struct layer layer = layers->items[i];

        layers->made[i] = translated_clients(compiled, layer.ranges);
        add_layer(layers, &layers->made[i], layer.rules, layer.listed);
    }
}

static uint32_t listed_as(const struct list *list)
{
    static const uint32_t kinds[] = {
        [LIST_ALLOW] = XL_LISTED_ALLOW, [LIST_DENY] = XL_LISTED_DENY, [LIST_TIER] = XL_LISTED_TIER};

    return kinds[list->kind];
}

/* The tiers that have list files. The spans of files have a bit for each, in this order. */
struct file_tiers {
    const char *names[POLICY_MAX_TIERS];
    size_t count;
};

/* For each list in turn. Returns its bit, if any. */
static uint64_t number_tier(struct file_tiers *tiers, const struct list *list)
{
    if (!list->path || list->kind != LIST_TIER)
        return 0;
    if (!tiers->count || strcmp(tiers->names[tiers->count - 1], list->tier) != 0)
        tiers->names[tiers->count++] = list->tier;
    return 1ULL << (tiers->count - 1);
}

static void build_table(struct xl_address_table *table, const struct layers *layers,
                        enum xl_family family, const struct xl_address_table *files,
                        struct cells *cells)
{
    CLEANUP(spans_free) struct spans spans = spans_flatten(layers->items, layers->count, family);

    address_table_build(table, &spans, files, cells);
}

void compile_files(const struct compilation *compilation, struct file_tables *tables,
                   struct cells *cells)
{
    const struct policy *policy = compilation->policy;
    CLEANUP(layers_free) struct layers sources = {0};
    CLEANUP(layers_free) struct layers destinations = {0};
    struct file_tiers tiers = {0};
    bool translates_tier = false;

    for (size_t i = 0; i < policy->list_count; i++) {
        const struct list *list = &policy->lists[i];
        const uint64_t tier = number_tier(&tiers, list);

        add_layer(&sources, &list->entries, tier, list->path ? listed_as(list) : 0);
        add_layer(&destinations, &list->entries, tier, 0);
    }
    add_translated(compilation->compiled, &sources);
    for (size_t i = sources.made_count; i < sources.count; i++)
        translates_tier |= sources.items[i].rules != 0;
    for (enum xl_family family = 0; family < XL_FAMILIES; family++)
        build_table(&tables->sources[family], &sources, family, NULL, cells);
    if (translates_tier)
        build_table(&tables->ipv4_destinations, &destinations, XL_IPV4, NULL, cells);
    else
        tables->ipv4_destinations = tables->sources[XL_IPV4];
}

static uint64_t rules_on_side(const struct compilation *compilation, const char *tier,
                              enum side side)
{
    const struct tier_rules rules =
        rules_naming_tier(compilation->policy, compilation->compiled, tier);

    return (const uint64_t[]){rules.from, rules.except, rules.to}[side];
}

/* Returns whether any rule names one of these tiers there. */
static bool add_tier_rules(const struct compilation *compilation, const struct file_tiers *tiers,
                           enum side side, struct cells *cells, __u32 *number)
{
    __u64 *by_byte =
        (__u64 *)cells_add(cells, howmany(tiers->count, 8) * 256 / XL_CELL_RULES + 1, number);
    uint64_t all = 0;

    for (size_t tier = 0; tier < tiers->count; tier++) {
        const uint64_t rules = rules_on_side(compilation, tiers->names[tier], side);

        for (unsigned value = 0; value < 256; value++)
            by_byte[tier / 8 * 256 + value] |= value >> tier % 8 & 1 ? rules : 0;
        all |= rules;
    }
    return all;
}

static void build_side(const struct compilation *compilation, enum side side,
                       struct xl_address_table tables[XL_FAMILIES],
                       const struct file_tables *file_tables, struct cells *cells)
{
    const struct policy *policy = compilation->policy;
    CLEANUP(layers_free) struct layers layers = {0};
    struct file_tiers tiers = {0};
    const struct rule *rule = NULL;
    __u32 tiers_cell = 0;

    for (size_t number = 0; (rule = matcher_numbered(policy, compilation->compiled, number));
         number++) {
        const struct address_match *const matches[] = {&rule->from, &rule->except, &rule->to};

        add_layer(&layers, &matches[side]->ranges, 1ULL << number, 0);
    }
    for (size_t i = 0; i < policy->list_count; i++) {
        const struct list *list = &policy->lists[i];

        number_tier(&tiers, list);
        if (!list->path)
            add_layer(&layers, &list->entries, rules_on_side(compilation, list->tier, side),
                      side == SIDE_FROM ? listed_as(list) : 0);
    }
    if (side != SIDE_TO)
        add_translated(compilation->compiled, &layers);

    const bool needs_files =
        add_tier_rules(compilation, &tiers, side, cells, &tiers_cell) || side == SIDE_FROM;

    for (enum xl_family family = 0; family < XL_FAMILIES; family++) {
        const struct xl_address_table *files = side == SIDE_TO && family == XL_IPV4
                                                   ? &file_tables->ipv4_destinations
                                                   : &file_tables->sources[family];
        const bool has_files = needs_files && files->index.marks_cell;

        build_table(&tables[family], &layers, family, has_files ? files : NULL, cells);
        if (has_files) {
            union xl_cell *cell = cells_add(cells, 1, &tables[family].index.files_cell);

            cell->index = files->index;
            cell->index.tiers_cell = tiers_cell;
        }
    }
}

void compile_addresses(const struct compilation *compilation, const struct file_tables *files,
                       struct cells *cells)
{
    struct xl_policy *compiled = compilation->compiled;

    build_side(compilation, SIDE_FROM, compiled->sources, files, cells);
    build_side(compilation, SIDE_EXCEPT, compiled->details.exceptions, files, cells);
    build_side(compilation, SIDE_TO, compiled->destinations, files, cells);
}

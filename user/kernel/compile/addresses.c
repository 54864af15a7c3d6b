#include <string.h>
#include <sys/param.h>

#include "kernel/compile/compile.h"
#include "policy/text/address.h"
#include "util/memory.h"
#include "xdplimit/policy.h"

/* Overlapping lists, flattened into spans that each say all there is about their addresses. */

/* What one list says of its entries. */
struct layer {
    const struct ranges *ranges; /* sorted */
    uint64_t rules;
    uint32_t listed; /* enum xl_listed */
};

/* Sorted. The first starts at the lowest address, and no two neighbours say the same. */
struct spans {
    struct xl_span *items;
    size_t count;
};

enum {
    LISTED_BITS = 3
};

/* Where a layer begins or ceases to hold. */
struct edge {
    struct xl_address address;
    uint32_t layer;
    int32_t step;
};

struct edges {
    struct edge *items;
    size_t count;
};

static void add_edges(struct edges *edges, struct range range, uint32_t layer)
{
    struct xl_address after = range.last;

    APPEND(edges->items, edges->count, ((struct edge){range.first, layer, 1}));
    if (++after.low || ++after.high)
        APPEND(edges->items, edges->count, ((struct edge){after, layer, -1}));
}

static int compare_edges(const void *a, const void *b)
{
    const struct xl_address left = ((const struct edge *)a)->address;
    const struct xl_address right = ((const struct edge *)b)->address;

    return xl_address_below(right, left) - xl_address_below(left, right);
}

/* `depths` counts, for each bit, the entries that set it at this address. */
static uint64_t step_bits(uint64_t bits, uint64_t touched, int32_t step, int32_t *depths)
{
    for (; touched; touched &= touched - 1) {
        const int bit = __builtin_ctzll(touched);

        depths[bit] += step;
        bits = depths[bit] > 0 ? bits | 1ULL << bit : bits & ~(1ULL << bit);
    }
    return bits;
}

static void add_span(struct spans *spans, struct xl_span span)
{
    struct xl_span *last = &spans->items[spans->count - 1];

    if (!xl_address_below(last->first, span.first))
        *last = span;
    else if (last->rules != span.rules || last->listed != span.listed)
        APPEND(spans->items, spans->count, span);
}

static struct spans spans_flatten(const struct layer *layers, size_t count, enum xl_family family)
{
    int32_t rule_depths[XL_MAX_RULES] = {0}, listed_depths[LISTED_BITS] = {0};
    struct edges edges = {0};
    struct spans spans = {0};
    struct xl_span span = {0};

    for (size_t layer = 0; layer < count; layer++)
        for (size_t i = 0; i < layers[layer].ranges->count; i++)
            if (layers[layer].ranges->items[i].family == family)
                add_edges(&edges, layers[layer].ranges->items[i], layer);
    if (edges.count)
        qsort(edges.items, edges.count, sizeof(*edges.items), compare_edges);

    APPEND(spans.items, spans.count, span);
    for (size_t i = 0; i < edges.count; i++) {
        const struct edge *edge = &edges.items[i];
        const struct layer *layer = &layers[edge->layer];

        span.first = edge->address;
        span.rules = step_bits(span.rules, layer->rules, edge->step, rule_depths);
        span.listed = step_bits(span.listed, layer->listed, edge->step, listed_depths);
        if (i + 1 == edges.count || compare_edges(edge, edge + 1))
            add_span(&spans, span);
    }
    free(edges.items);
    return spans;
}

static void spans_free(struct spans *spans)
{
    free(spans->items);
    *spans = (struct spans){0};
}

/* Spans, indexed for the packet path. bpf/tables/lists.h reads what this writes. */

/* With this many marks a span, few unlisted addresses get past the bitmap. */
enum {
    MARKS_A_SPAN = 8,
    MAX_MARKS = 1 << 24,
    MAX_BUCKETS = 1 << 21,
};

static bool is_listed(const struct xl_span *span)
{
    return span->rules || span->listed;
}

/* The high half of a span's last address. */
static uint64_t last_high(const struct spans *spans, size_t i)
{
    if (i + 1 == spans->count)
        return ~0ULL;
    return spans->items[i + 1].first.high - !spans->items[i + 1].first.low;
}

/* The least shift that brings every offset below `count`. */
static uint8_t shift_for(uint64_t reach, uint64_t count)
{
    uint8_t shift = 0;

    while (reach >> shift >= count)
        shift++;
    return shift;
}

/* Returns the first of the new cells, which are zero, and sets `number` to its number. */
static union xl_cell *cells_add(struct cells *cells, size_t count, __u32 *number)
{
    const size_t first = cells->count;

    for (size_t i = 0; i < count; i++)
        APPEND(cells->items, cells->count, (union xl_cell){0});
    *number = cells->first + first;
    return &cells->items[first];
}

void cells_free(struct cells *cells)
{
    free(cells->items);
}

static void mark_offsets(__u64 *marks, uint64_t first, uint64_t last, uint8_t shift)
{
    for (uint64_t mark = first >> shift; mark <= last >> shift; mark++)
        marks[mark / 64] |= 1ULL << mark % 64;
}

static void set_marks(__u64 *marks, const struct xl_span_index *table, const struct spans *spans,
                      uint8_t shift)
{
    for (size_t i = 0; i < spans->count; i++)
        if (is_listed(&spans->items[i]))
            mark_offsets(marks, spans->items[i].first.high - table->base,
                         last_high(spans, i) - table->base, shift);
}

static void copy_coarse_marks(struct xl_address_table *table, const struct xl_address_table *files)
{
    const uint64_t lead = files->index.base - table->index.base;
    const uint8_t shift = files->index.coarse_shift;

    for (uint64_t mark = 0; mark <= files->index.reach >> shift; mark++)
        if (files->coarse[mark / 64] >> mark % 64 & 1)
            mark_offsets(table->coarse, lead + (mark << shift),
                         lead + MIN(mark << shift | ((1ULL << shift) - 1), files->index.reach),
                         table->index.coarse_shift);
}

static void fill_buckets(struct xl_bucket *buckets, const struct xl_span_index *table,
                         const struct spans *spans, uint32_t spans_cell)
{
    const uint64_t width_mask = (1ULL << table->bucket_shift) - 1;
    size_t first = 0, last = 0;

    for (uint64_t bucket = 0; bucket <= table->reach >> table->bucket_shift; bucket++) {
        const uint64_t offset = bucket << table->bucket_shift;
        const struct xl_address lowest = {table->base + offset, 0};
        const uint64_t highest = table->base + MIN(offset | width_mask, table->reach);

        while (first + 1 < spans->count && !xl_address_below(lowest, spans->items[first + 1].first))
            first++;
        while (last + 1 < spans->count && spans->items[last + 1].first.high <= highest)
            last++;
        buckets[bucket] = (struct xl_bucket){spans_cell + first, last - first + 1};
    }
}

static void index_spans(struct xl_span_index *index, const struct spans *spans, struct cells *cells)
{
    const uint64_t reach = index->reach;
    __u32 spans_cell = 0;
    union xl_cell *added = cells_add(cells, spans->count, &spans_cell);

    for (size_t i = 0; i < spans->count; i++)
        added[i].span = spans->items[i];
    index->mark_shift =
        shift_for(reach, MIN(MAX(spans->count * MARKS_A_SPAN, XL_COARSE_MARKS), MAX_MARKS));
    added = cells_add(cells, (reach >> index->mark_shift) / XL_CELL_MARKS + 1, &index->marks_cell);
    set_marks((__u64 *)added, index, spans, index->mark_shift);
    index->bucket_shift = shift_for(reach, MIN(spans->count + 1, MAX_BUCKETS));
    added = cells_add(cells, (reach >> index->bucket_shift) / XL_CELL_BUCKETS + 1,
                      &index->buckets_cell);
    fill_buckets((struct xl_bucket *)added, index, spans, spans_cell);
}

/* Fills a zeroed table, and appends what it refers to. It also covers `files`, unless NULL. */
static void address_table_build(struct xl_address_table *table, const struct spans *spans,
                                const struct xl_address_table *files, struct cells *cells)
{
    /* No two neighbours are both unlisted. */
    const size_t first = !is_listed(&spans->items[0]);
    struct xl_span_index *index = &table->index;
    uint64_t lowest = files ? files->index.base : UINT64_MAX;
    uint64_t highest = files ? files->index.base + files->index.reach : 0;

    if (first < spans->count) {
        const size_t last = spans->count - 1 - !is_listed(&spans->items[spans->count - 1]);

        lowest = MIN(lowest, spans->items[first].first.high);
        highest = MAX(highest, last_high(spans, last));
    }
    if (lowest > highest)
        return;
    index->base = lowest;
    index->reach = highest - lowest;
    index->coarse_shift = shift_for(index->reach, XL_COARSE_MARKS);
    set_marks(table->coarse, index, spans, index->coarse_shift);
    if (files)
        copy_coarse_marks(table, files);
    if (first < spans->count)
        index_spans(index, spans, cells);
}

/* The address tables. Those of list files are built apart, as they are long and seldom change. */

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

#include "kernel/compile/spans.h"

#include "util/memory.h"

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

struct spans spans_flatten(const struct layer *layers, size_t count, enum xl_family family)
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

void spans_free(struct spans *spans)
{
    free(spans->items);
    *spans = (struct spans){0};
}

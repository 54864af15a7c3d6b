#include "suggest/marks.h"

#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "util/memory.h"

/* Shares of the flood in a scope. */
#define HEAVY_VALUE 0.1
#define HEAVY_RANGE 0.03
#define HEAVY_BYTE  0.25
#define NEARLY_ALL  0.97

enum {
    USUAL_PATTERN_SIZE = 8,
    MEANINGFUL_FLAGS = TH_FIN | TH_SYN | TH_RST | TH_PUSH | TH_ACK | TH_URG,
};

/*
 * What a match's share of the flood counts for. The cheaper an attacker can vary a field, the less,
 * and a TTL also changes by itself with the route.
 */
#define WORTH_OF_PORT    1.00
#define WORTH_OF_FLAGS   0.99
#define WORTH_OF_LENGTH  0.98
#define WORTH_OF_PAYLOAD 0.97
#define WORTH_OF_SPORT   0.90
#define WORTH_OF_TTL     0.55
#define WORTH_OF_SECOND  0.95

struct search {
    struct arena *arena;
    const struct scope *scope;
    double worth; /* of the matches that the scope has added */
    /* A rule that takes no more than this of calm traffic and at least this of the excess wins by
     * its share of the flood, or if `spares_calm`, by how little calm traffic it takes. */
    double most_calm;
    double least_excess;
    bool spares_calm;
    double best_score;
    struct rule best;
};

/* Returns whether the rule is within the bound on calm traffic. */
static bool offer(struct search *search, const struct rule *rule, double worth)
{
    const double calm = subset_rate_under(search->scope->calm, rule);

    if (calm > search->most_calm)
        return false;

    const double excess = subset_rate_under(search->scope->flood, rule) - calm;
    const double score =
        worth * search->worth * (search->spares_calm ? search->scope->calm.rate - calm : excess);

    if (excess * (search->spares_calm ? 1 : worth) >= search->least_excess &&
        score > search->best_score) {
        search->best_score = score;
        search->best = *rule;
    }
    return true;
}

static struct number_match *match_of(struct rule *rule, enum number_field field)
{
    if (field == FIELD_PORT || field == FIELD_SOURCE_PORT)
        return field == FIELD_PORT ? &rule->port : &rule->source_port;
    return field == FIELD_LENGTH ? &rule->length : &rule->ttl;
}

static void offer_numbers(struct search *search, enum number_field field, const bool *is_set,
                          double worth)
{
    struct rule rule = search->scope->rule;
    struct number_match *match = match_of(&rule, field);

    *match = numbers_where(search->arena, is_set);
    if (match->count)
        offer(search, &rule, worth);
}

/* Calm traffic that was not sampled may lie a little to either side of what was. */
static void mark_near_calm(const double *calm, bool *is_near)
{
    for (size_t length = 0; length < XL_PORTS; length++) {
        const size_t margin = length / 10 + 4;

        for (size_t near = xl_excess(length, margin);
             calm[length] > 0 && near <= length + margin && near < XL_PORTS; near++)
            is_near[near] = true;
    }
}

/* Sets, in each gap between calm lengths that holds enough of the flood, the span of that. */
static void add_length_gaps(const struct search *search, const double *flood, const double *calm,
                            bool *is_set)
{
    AUTO_FREE bool *is_near = allocate(XL_PORTS, sizeof(*is_near));

    mark_near_calm(calm, is_near);
    for (size_t end = 0; end < XL_PORTS; end++) {
        size_t first = 0, last = 0;
        double rate = 0;

        for (; end < XL_PORTS && !is_near[end]; end++) {
            first = rate > 0 ? first : end;
            last = flood[end] > 0 ? end : last;
            rate += flood[end];
        }
        if (rate < HEAVY_RANGE * search->scope->flood.rate ||
            flood[first] + (last > first ? flood[last] : 0) >= rate)
            continue;
        for (size_t length = first; length <= (end == XL_PORTS ? XL_PORTS - 1 : last); length++)
            is_set[length] = true;
    }
}

/* All but the first and the last hundredth of the excess. */
static void add_span_of_excess(const double *flood, const double *calm, bool *is_set)
{
    double total = 0, below = 0;

    for (size_t number = 0; number < XL_PORTS; number++)
        total += fmax(flood[number] - calm[number], 0);
    for (size_t number = 0; number < XL_PORTS && below < 0.99 * total; number++) {
        below += fmax(flood[number] - calm[number], 0);
        is_set[number] = below > 0.01 * total;
    }
}

static void try_numbers(struct search *search, enum number_field field, double worth)
{
    struct rule rule = search->scope->rule;

    if (match_of(&rule, field)->count)
        return;

    CLEANUP(arena_free) struct arena scratch = {0};
    const double *flood = subset_histogram(&scratch, search->scope->flood, field);
    const double *calm = subset_histogram(&scratch, search->scope->calm, field);
    bool *is_set = arena_allocate(&scratch, XL_PORTS, sizeof(*is_set));

    for (size_t number = 0; number < XL_PORTS; number++)
        is_set[number] = flood[number] > 0 &&
                         flood[number] >= HEAVY_VALUE * search->scope->flood.rate &&
                         calm[number] <= search->most_calm;
    offer_numbers(search, field, is_set, worth);
    if (field != FIELD_LENGTH)
        return;
    if (search->spares_calm)
        add_span_of_excess(flood, calm, is_set);
    else
        add_length_gaps(search, flood, calm, is_set);
    offer_numbers(search, field, is_set, worth * NEARLY_ALL);
}

static void try_flags(struct search *search)
{
    double rates[MEANINGFUL_FLAGS + 1] = {0};
    struct rule rule = search->scope->rule;

    if (!rule.protocols[IPPROTO_TCP] || rule.flags_set || rule.flags_clear)
        return;
    for (size_t i = 0; i < search->scope->flood.count; i++) {
        const struct observation *each = search->scope->flood.items[i];

        rates[each->fields.numbers[FIELD_FLAGS] & MEANINGFUL_FLAGS] += each->rate;
    }
    for (unsigned flags = 0; flags <= MEANINGFUL_FLAGS; flags++) {
        if (rates[flags] < HEAVY_VALUE * search->scope->flood.rate ||
            (rule.unit == XL_CONNECTIONS && (flags & (TH_SYN | TH_ACK)) != TH_SYN))
            continue;
        rule.flags_set = flags;
        rule.flags_clear = 0;
        if (flags && offer(search, &rule, WORTH_OF_FLAGS))
            continue;
        rule.flags_clear = ~flags & MEANINGFUL_FLAGS;
        offer(search, &rule, WORTH_OF_FLAGS);
    }
}

/* Adds the byte that most of what `rule` takes has next. Returns the rate of that. */
static double extend_pattern(const struct subset *flood, struct rule *rule)
{
    struct xl_pattern *pattern = &rule->payload;
    double rates[UINT8_MAX + 1] = {0};
    uint8_t commonest = 0;

    for (size_t i = 0; i < flood->count; i++) {
        const int32_t byte = observation_byte(flood->items[i], pattern->offset + pattern->size);

        if (byte == FIELD_ABSENT || (pattern->size && !rule_takes(rule, flood->items[i])))
            continue;
        rates[byte] += flood->items[i]->rate;
        commonest = rates[byte] > rates[commonest] ? byte : commonest;
    }
    pattern->bytes[pattern->size++] = commonest;
    return rates[commonest];
}

/* From each offset, the run of bytes that goes with the commonest one there. */
static void try_payloads(struct search *search)
{
    const struct subset *flood = &search->scope->flood;

    if (!search->scope->rule.protocols[IPPROTO_UDP] || search->scope->rule.payload.size)
        return;
    for (size_t offset = 0; offset < XL_PAYLOAD_REACH; offset++) {
        struct rule rule = search->scope->rule, longer = rule;

        longer.payload.offset = offset;

        const double rate = extend_pattern(flood, &longer);

        if (rate < HEAVY_BYTE * flood->rate)
            continue;
        do
            rule = longer;
        while (rule.payload.size < XL_PATTERN_SIZE &&
               offset + rule.payload.size < XL_PAYLOAD_REACH &&
               extend_pattern(flood, &longer) >= 0.9 * rate);

        const uint8_t size = rule.payload.size;
        /* A later offset must do better, and a byte or two may differ by mere chance. */
        const double worth = WORTH_OF_PAYLOAD * (size < 4 ? 0.95 : 1) - (double)offset / 10000;

        rule.payload.size = xl_min(size, USUAL_PATTERN_SIZE);
        if (!offer(search, &rule, worth) && size > rule.payload.size) {
            rule.payload.size = size;
            offer(search, &rule, worth);
        }
        offset += size / 2;
    }
}

static void try_fields(struct search *search)
{
    struct rule rule = search->scope->rule;

    rule.fragment = true;
    if (!search->scope->rule.fragment && !rule.protocols[IPPROTO_TCP])
        offer(search, &rule, WORTH_OF_FLAGS);
    try_numbers(search, FIELD_PORT, WORTH_OF_PORT);
    try_flags(search);
    try_numbers(search, FIELD_LENGTH, WORTH_OF_LENGTH);
    try_payloads(search);
    try_numbers(search, FIELD_SOURCE_PORT, WORTH_OF_SPORT);
    /* A challenge tells SYNs apart better than their TTL does. */
    if (!search->spares_calm && rule.unit != XL_CONNECTIONS)
        try_numbers(search, FIELD_TTL, WORTH_OF_TTL);
}

/* By one match. False if there is none. */
static bool narrow_once(struct arena *arena, struct scope *scope)
{
    struct search search = {
        .arena = arena,
        .scope = scope,
        .worth = 1,
        .most_calm = scope->calm.rate / 2,
        .least_excess = NEARLY_ALL * scope_excess(scope),
        .spares_calm = true,
    };

    try_fields(&search);
    if (search.best_score > 0)
        *scope = scope_within(arena, scope, &search.best);
    return search.best_score > 0;
}

struct scope scope_narrow(struct arena *arena, struct scope scope)
{
    if (narrow_once(arena, &scope))
        narrow_once(arena, &scope);
    return scope;
}

bool mark_find(struct arena *arena, const struct scope *scope, double tolerance, struct rule *rule)
{
    const double excess = scope_excess(scope);
    struct scope narrower = *scope;
    struct search search = {
        .arena = arena,
        .scope = scope,
        .worth = 1,
        .most_calm = tolerance,
        .least_excess = excess / 2,
    };

    try_fields(&search);
    if (search.best_score < WORTH_OF_SPORT * WORTH_OF_SECOND * excess &&
        narrow_once(arena, &narrower)) {
        search.scope = &narrower;
        search.worth = WORTH_OF_SECOND;
        try_fields(&search);
    }
    *rule = search.best;
    return search.best_score > 0;
}

#include "suggest/observations.h"

#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "kernel/load/snapshot.h"
#include "policy/grammar/details.h"
#include "policy/grammar/match.h"
#include "util/memory.h"

enum {
    /* One packet of a forged source may stand for thousands. */
    LEAST_SAMPLES = 4
};

void *arena_allocate(struct arena *arena, size_t count, size_t size)
{
    void *block = allocate(count + 1, size);

    APPEND(arena->blocks, arena->count, block);
    return block;
}

void arena_free(struct arena *arena)
{
    for (size_t i = 0; i < arena->count; i++)
        free(arena->blocks[i]);
    free(arena->blocks);
    *arena = (struct arena){0};
}

void observations_add(struct observations *observations, const struct xl_sample *sample,
                      const struct xl_policy *compiled, double rate)
{
    struct observation observation = {*sample, fields_of(sample), .rate = rate};

    if (!observation.fields.is_ip)
        return;
    observation.is_under_total = sample->rules & compiled->pooled & ~compiled->automatic;
    observation.fields.source = compiled_untranslate(compiled, observation.fields.source);
    APPEND(observations->items, observations->count, observation);
}

struct observations observations_of_calm(const struct limiter *limiter, const struct samples *calm,
                                         const double rates[2])
{
    struct observations all = {0};
    double packets[2] = {0};

    for (const struct xl_sample *each = calm->items; each < calm->items + calm->count; each++) {
        const double weight = (double)sample_weight(each) * calm_sample_share(limiter, each);

        observations_add(&all, each, policy_in_force(limiter), weight);
        packets[sample_is_expected(each)] += weight;
    }
    for (size_t i = 0; i < all.count; i++) {
        const bool is_expected = sample_is_expected(&all.items[i].sample);

        all.items[i].rate *= fmax(rates[is_expected], 1) / packets[is_expected];
    }
    return all;
}

double observations_rate(const struct observations *observations)
{
    double rate = 0;

    for (size_t i = 0; i < observations->count; i++)
        rate += observations->items[i].rate;
    return rate;
}

void observations_sweep(struct observations *observations)
{
    size_t kept = 0;

    for (size_t i = 0; i < observations->count; i++)
        if (observations->items[i].rate > 0)
            observations->items[kept++] = observations->items[i];
    observations->count = kept;
}

void observations_free(struct observations *observations)
{
    free(observations->items);
    *observations = (struct observations){0};
}

bool observation_is_syn(const struct observation *observation)
{
    const int32_t flags = observation->fields.numbers[FIELD_FLAGS];

    return flags != FIELD_ABSENT && (flags & (TH_SYN | TH_ACK)) == TH_SYN;
}

int32_t observation_byte(const struct observation *observation, size_t offset)
{
    const struct xl_sample *sample = &observation->sample;

    return sample->payload && sample->payload + offset < sample->end
               ? sample->bytes[sample->payload + offset]
               : FIELD_ABSENT;
}

static bool number_is_taken(const struct number_match *match, int32_t number)
{
    return !match->count || (number != FIELD_ABSENT && numbers_take(match, number));
}

/* A first fragment shows only that its datagram is at least this long. */
static bool length_is_taken(const struct number_match *match, const struct xl_sample *sample)
{
    if (match->count && (sample->marks & XL_SAMPLE_FIRST_FRAGMENT))
        return match->ranges[match->count - 1].last >= sample->length;
    return !match->count ||
           (!(sample->marks & XL_SAMPLE_LATER_FRAGMENT) && numbers_take(match, sample->length));
}

/* Bytes that a capture has cut off are hidden, and so match. */
static bool payload_is_taken(const struct xl_pattern *pattern,
                             const struct observation *observation)
{
    const struct xl_sample *sample = &observation->sample;

    if (pattern->size && (!sample->payload || sample->payload + pattern->offset + pattern->size >
                                                  XL_SAMPLE_NETWORK + sample->length))
        return false;
    for (size_t i = 0; i < pattern->size; i++) {
        const int32_t byte = observation_byte(observation, pattern->offset + i);

        if (byte != FIELD_ABSENT && byte != pattern->bytes[i])
            return false;
    }
    return true;
}

static bool tcp_is_taken(const struct rule *rule, const struct observation *observation)
{
    const int32_t flags = observation->fields.numbers[FIELD_FLAGS];

    if (rule->unit == XL_CONNECTIONS ? !observation_is_syn(observation)
                                     : rule->stray && observation_is_syn(observation))
        return false;
    return !(rule->flags_set | rule->flags_clear) ||
           (flags != FIELD_ABSENT &&
            (flags & (rule->flags_set | rule->flags_clear)) == rule->flags_set);
}

bool rule_takes(const struct rule *rule, const struct observation *observation)
{
    const struct xl_sample *sample = &observation->sample;
    const int32_t *numbers = observation->fields.numbers;

    return rule->protocols[sample->protocol] && number_is_taken(&rule->port, numbers[FIELD_PORT]) &&
           number_is_taken(&rule->source_port, numbers[FIELD_SOURCE_PORT]) &&
           payload_is_taken(&rule->payload, observation) && tcp_is_taken(rule, observation) &&
           length_is_taken(&rule->length, sample) &&
           number_is_taken(&rule->ttl, numbers[FIELD_TTL]) &&
           (!rule->to.ranges.count ||
            ranges_overlap(&rule->to.ranges, prefix_range(observation->fields.destination))) &&
           (!rule->fragment ||
            (sample->marks & (XL_SAMPLE_FIRST_FRAGMENT | XL_SAMPLE_LATER_FRAGMENT))) &&
           (!icmp_types_given(&rule->icmp_type) ||
            (numbers[FIELD_ICMP_TYPE] != FIELD_ABSENT &&
             icmp_types_take(&rule->icmp_type, observation->fields.destination.family,
                             numbers[FIELD_ICMP_TYPE])));
}

static struct subset subset_new(struct arena *arena, size_t room)
{
    return (struct subset){.items =
                               arena_allocate(arena, room, sizeof(const struct observation *))};
}

static void subset_add(struct subset *subset, const struct observation *observation)
{
    subset->items[subset->count++] = observation;
    subset->rate += observation->rate;
}

struct subset subset_of_all(struct arena *arena, const struct observations *observations)
{
    struct subset all = subset_new(arena, observations->count);

    for (size_t i = 0; i < observations->count; i++)
        subset_add(&all, &observations->items[i]);
    return all;
}

struct subset subset_split(struct arena *arena, struct subset subset, const struct rule *rule,
                           bool taken)
{
    struct subset part = subset_new(arena, subset.count);

    for (size_t i = 0; i < subset.count; i++)
        if (rule_takes(rule, subset.items[i]) == taken)
            subset_add(&part, subset.items[i]);
    return part;
}

double subset_rate_under(struct subset subset, const struct rule *rule)
{
    double rate = 0;

    for (size_t i = 0; i < subset.count; i++)
        rate += rule_takes(rule, subset.items[i]) ? subset.items[i]->rate : 0;
    return rate;
}

double *subset_histogram(struct arena *arena, struct subset subset, enum number_field field)
{
    double *rates = arena_allocate(arena, XL_PORTS, sizeof(*rates));

    for (size_t i = 0; i < subset.count; i++)
        if (subset.items[i]->fields.numbers[field] != FIELD_ABSENT)
            rates[subset.items[i]->fields.numbers[field]] += subset.items[i]->rate;
    return rates;
}

struct scope scope_within(struct arena *arena, const struct scope *outer, const struct rule *rule)
{
    return (struct scope){*rule, subset_split(arena, outer->flood, rule, true),
                          subset_split(arena, outer->calm, rule, true)};
}

struct scope scope_without(struct arena *arena, const struct scope *scope, const struct rule *rule)
{
    return (struct scope){scope->rule, subset_split(arena, scope->flood, rule, false),
                          subset_split(arena, scope->calm, rule, false)};
}

double scope_excess(const struct scope *scope)
{
    return fmax(scope->flood.rate - scope->calm.rate, 0);
}

static int compare_tallies(const void *a, const void *b)
{
    return prefix_order(((const struct tally *)a)->key, ((const struct tally *)b)->key);
}

struct tally *scope_tally(const struct scope *scope, const uint8_t source_lengths[XL_FAMILIES],
                          size_t *count)
{
    const size_t samples = scope->flood.count + scope->calm.count;
    struct tally *all = allocate(samples, sizeof(*all));

    for (size_t i = 0; i < samples; i++) {
        const bool is_flood = i < scope->flood.count;
        const struct observation *each =
            is_flood ? scope->flood.items[i] : scope->calm.items[i - scope->flood.count];
        const struct prefix source = each->fields.source;

        all[i] = (struct tally){source_lengths ? prefix_key(source, source_lengths[source.family])
                                               : each->fields.destination,
                                is_flood ? each->rate : 0, is_flood ? 0 : each->rate, is_flood};
    }
    qsort(all, samples, sizeof(*all), compare_tallies);
    *count = samples > 0;
    for (const struct tally *next = all + 1; next < all + samples; next++) {
        struct tally *last = &all[*count - 1];

        if (compare_tallies(last, next)) {
            all[(*count)++] = *next;
            continue;
        }
        last->flood += next->flood;
        last->calm += next->calm;
        last->flood_samples += next->flood_samples;
    }
    return all;
}

struct spread spread_of(const struct scope *scope, const uint8_t lengths[XL_FAMILIES], double limit)
{
    size_t count = 0;
    AUTO_FREE struct tally *all = scope_tally(scope, lengths, &count);
    struct spread spread = {0};

    for (const struct tally *each = all; each < all + count; each++) {
        spread.flood_keys += each->flood_samples > 0;
        spread.flood_known += each->calm > 0 ? each->flood : 0;
        spread.busiest_calm = fmax(spread.busiest_calm, each->calm);
        if (each->flood_samples >= LEAST_SAMPLES && each->flood > limit) {
            spread.flood_over += each->flood - limit;
            spread.calm_over += each->calm;
        }
    }
    return spread;
}

static uint64_t ports_of(const struct observation *observation)
{
    const struct xl_sample *sample = &observation->sample;

    return (uint64_t)sample->protocol << 32 |
           (sample->marks & XL_SAMPLE_HAS_PORTS ? (uint32_t)sample->source_port << 16 | sample->port
                                                : 0);
}

static int compare_flows(const void *a, const void *b)
{
    const struct observation *left = *(const struct observation *const *)a,
                             *right = *(const struct observation *const *)b;

    return prefix_order(left->fields.source, right->fields.source)
               ?: descending(ports_of(left), ports_of(right));
}

/* Among a thousand samples, one in fifty repeats another if there are up to 25,000 flows. */
bool has_lasting_flows(struct subset subset)
{
    const size_t size = sizeof(const struct observation *);
    AUTO_FREE const struct observation **items = allocate(subset.count + 1, size);
    size_t repeats = 0;

    memcpy(items, subset.items, subset.count * size);
    qsort(items, subset.count, size, compare_flows);
    for (size_t i = 1; i < subset.count; i++)
        repeats += !compare_flows(&items[i - 1], &items[i]);
    return repeats >= LEAST_SAMPLES && repeats * 50 >= subset.count;
}

struct number_match one_number(struct arena *arena, uint16_t number)
{
    struct number_range *range = arena_allocate(arena, 1, sizeof(*range));

    *range = (struct number_range){number, number};
    return (struct number_match){range, 1, false};
}

struct number_match numbers_where(struct arena *arena, const bool *is_set)
{
    struct number_match match = {arena_allocate(arena, XL_PORTS / 2, sizeof(*match.ranges)), 0,
                                 false};

    for (size_t number = 0; number < XL_PORTS; number++) {
        if (is_set[number] && number && is_set[number - 1])
            match.ranges[match.count - 1].last = number;
        else if (is_set[number])
            match.ranges[match.count++] = (struct number_range){number, number};
    }
    return match;
}

uint64_t rate_rounded(double rate)
{
    static const uint8_t steps[] = {10, 12, 15, 20, 25, 30, 40, 50, 60, 80};

    for (uint64_t scale = 1;; scale *= 10)
        for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
            if ((double)(steps[i] * scale) >= rate)
                return steps[i] * scale;
}

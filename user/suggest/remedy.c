/* The statements for one kind of traffic, from the surest to the bluntest. */
#include <arpa/nameser.h>
#include <math.h>
#include <netinet/in.h>
#include <string.h>

#include "suggest/advice.h"
#include "util/memory.h"
#include "util/text.h"

/* Of all that gets in: what is not worth a statement. */
#define LEAST_SHARE 0.015

/* Of calm traffic: what counts as next to none. */
#define TOLERATED_SHARE 0.001

/* Of the rate that `defend` tolerates: the room for what may be real. It is rounded up. */
#define TOLERATED_CROWD 0.7

/* Shares of the excess. */
#define HEAVY_VICTIM 0.08
#define NEARLY_ALL   0.9

enum {
    LEAST_SAMPLES = 12,
    MANY_SOURCES = 16,
    MOST_MARKS = 3,
    MOST_VICTIMS = 12,
    SOURCE_HEADROOM = 4,
};

static const uint8_t key_lengths[][XL_FAMILIES] = {
    {SOURCE_LENGTH_IPV4, SOURCE_LENGTH_IPV6}, {24, 48}, {16, 32}};

struct answer {
    const struct evidence *evidence;
    struct advice *advice;
    struct vector vector;
};

static const uint8_t victim_lengths[][XL_FAMILIES] = {{32, 128}, {24, 64}, {16, 48}, {8, 32}};

static bool goes_elsewhere(const struct observations *all, struct prefix address)
{
    for (const struct observation *each = all->items; each < all->items + all->count; each++) {
        const struct prefix other = each->fields.destination;

        if (other.family == address.family && prefix_order(other, address) &&
            xl_scope_of(other.family, other.address.high) != XL_SCOPE_LINK_LOCAL &&
            !(each->sample.bytes[0] & 1)) /* to a group of stations */
            return true;
    }
    return false;
}

/* Then `to` would say nothing. */
static bool is_sole_destination(const struct evidence *evidence, struct prefix address)
{
    const bool is_own = evidence->is_live ? evidence_is_own(evidence, address)
                                          : address.length == family_bits(address.family);

    return is_own && !evidence->forwards && !goes_elsewhere(&evidence->calm, address) &&
           !goes_elsewhere(&evidence->expected, address);
}

static struct prefix prefix_around(struct prefix a, struct prefix b)
{
    while (prefix_order(a, prefix_widen(b, a.length)))
        a = prefix_widen(a, a.length - 1);
    return a;
}

/* Each is as narrow as its flood. Returns how many they are, or 0 if they leave much of it out. */
static size_t find_victims(const struct tally *all, size_t count, double excess,
                           const uint8_t lengths[XL_FAMILIES], struct prefix *victims)
{
    size_t found = 0;
    double covered = 0;

    for (size_t first = 0, end = 0; first < count && found < MOST_VICTIMS; first = end) {
        const uint8_t length = lengths[all[first].key.family];
        const struct prefix block = prefix_widen(all[first].key, length);
        struct prefix victim = block;
        double flood = 0, calm = 0;

        for (; end < count && !prefix_order(block, prefix_widen(all[end].key, length)); end++) {
            if (all[end].flood > 0)
                victim = flood > 0 ? prefix_around(victim, all[end].key) : all[end].key;
            flood += all[end].flood;
            calm += all[end].calm;
        }
        if (flood - calm >= HEAVY_VICTIM * excess && flood >= 2 * calm) {
            victims[found++] = victim;
            covered += flood - calm;
        }
    }
    return covered >= NEARLY_ALL * excess ? found : 0;
}

/* Adds the few addresses or prefixes that nearly all of the excess goes to, to spare others. */
static struct scope scope_at_victims(struct arena *arena, const struct evidence *evidence,
                                     struct scope scope)
{
    size_t count = 0;
    AUTO_FREE struct tally *all = scope_tally(&scope, NULL, &count);
    struct prefix victims[MOST_VICTIMS];
    struct rule rule = scope.rule;
    bool spares_others = false;
    size_t found = 0;

    for (size_t i = 0; i < ARRAY_SIZE(victim_lengths) && !found; i++)
        found = find_victims(all, count, scope_excess(&scope), victim_lengths[i], victims);
    rule.to.ranges = (struct ranges){arena_allocate(arena, found, sizeof(struct range)), found};
    for (size_t i = 0; i < found; i++) {
        rule.to.ranges.items[i] = prefix_range(victims[i]);
        spares_others |= !is_sole_destination(evidence, victims[i]);
    }
    return spares_others ? scope_within(arena, &scope, &rule) : scope;
}

/* With two standard deviations for the luck of the sample. */
static double calm_peak(const struct answer *answer, const struct scope *scope)
{
    const double samples = (double)scope->calm.count;

    return samples > 0 ? scope->calm.rate * answer->evidence->peak_factor * (1 + 2 / sqrt(samples))
                       : 0;
}

static bool is_worth_a_statement(const struct answer *answer, const struct scope *scope)
{
    return scope->flood.count >= LEAST_SAMPLES &&
           scope_excess(scope) >= LEAST_SHARE * answer->advice->rate;
}

/* Transfers, a login's packets, and those of any lifeline that the flood poses as. */
static void spare_sources(const struct answer *answer, const struct scope *scope, struct rule *rule)
{
    const struct observations *transfers = &answer->evidence->transfers;
    const struct statement_context *context = &answer->evidence->lifelines;
    struct ranges *spared = &rule->from.ranges;

    spared->items = arena_allocate(
        &answer->advice->arena, context->lifeline_count + transfers->count, sizeof(*spared->items));
    for (size_t i = 0; i < transfers->count; i++)
        if (rule_takes(rule, &transfers->items[i]))
            spared->items[spared->count++] = prefix_range(transfers->items[i].fields.source);
    for (const struct lifeline *lifeline = context->lifelines;
         lifeline < context->lifelines + context->lifeline_count; lifeline++) {
        bool is_at_risk = lifeline->is_login && rule->protocols[IPPROTO_TCP] &&
                          (rule->stray || !rule->port.count || !rule->verified);

        for (size_t i = 0; i < scope->flood.count && !is_at_risk && !lifeline->is_own; i++)
            is_at_risk = !prefix_order(scope->flood.items[i]->fields.source, lifeline->address) &&
                         !rule->per_total;
        if (is_at_risk)
            spared->items[spared->count++] = prefix_range(lifeline->address);
    }
    ranges_sort(spared);
    rule->from.negated = spared->count > 0;
}

static bool is_for_dns_queries(const struct rule *rule)
{
    return rule->protocols[IPPROTO_UDP] && !rule->source_port.count && rule->port.count == 1 &&
           !rule->port.negated && rule->port.ranges->first == NS_DEFAULTPORT &&
           rule->port.ranges->last == NS_DEFAULTPORT;
}

static bool name_is_taken(const struct advice *advice, const char *name)
{
    for (size_t i = 0; i < advice->count; i++)
        if (!strcmp(advice->statements[i].rule.name, name))
            return true;
    return false;
}

void advice_name_rule(const struct advice *advice, const char *stem, struct rule *rule)
{
    snprintf(rule->name, sizeof(rule->name), "auto-%s", stem);
    for (unsigned number = 2; name_is_taken(advice, rule->name); number++)
        snprintf(rule->name, sizeof(rule->name), "auto-%.16s-%u", stem, number);
}

/* `lengths` is NULL for a total. */
static void add_statement(struct answer *answer, const struct scope *scope, enum remedy remedy,
                          double rate, const uint8_t lengths[XL_FAMILIES])
{
    struct advice *advice = answer->advice;
    struct statement statement = {
        .rule = scope->rule, .remedy = remedy, .rate = scope_excess(scope)};
    struct rule *rule = &statement.rule;

    if (advice->count == MOST_STATEMENTS)
        return;
    advice_name_rule(advice, answer->vector.name, rule);
    text_copy(statement.title, sizeof(statement.title), answer->vector.title);
    rule->rate = (struct rate){remedy == REMEDY_DROP ? 0 : rate_rounded(rate), 1000};
    rule->burst = rule->rate.amount;
    rule->algorithm = remedy == REMEDY_DROP ? XL_SLIDING : XL_BUCKET;
    rule->verified = rule->unit == XL_CONNECTIONS;
    rule->also = !rule->stray;
    rule->per_total = !lengths;
    if (lengths)
        memcpy(rule->key_length, lengths, sizeof(rule->key_length));
    if (remedy == REMEDY_CEILING && is_for_dns_queries(rule) &&
        !answer->evidence->lacks_dns_over_tcp)
        rule->action = XL_TRUNCATE;
    spare_sources(answer, scope, rule);
    advice->statements[advice->count++] = statement;
}

static struct spread spread_over_all_calm(const struct answer *answer, const struct scope *scope)
{
    struct scope all = *scope;

    all.calm = subset_of_all(&answer->advice->arena, &answer->evidence->calm);
    return spread_of(&all, key_lengths[0], INFINITY);
}

/* A busy client or two that the calm sample has missed are no flood. */
static bool is_beyond_clients(const struct answer *answer, const struct scope *scope)
{
    const struct spread spread = spread_over_all_calm(answer, scope);

    return spread.flood_keys >= MANY_SOURCES ||
           scope->flood.rate >=
               SOURCE_HEADROOM * spread.busiest_calm * answer->evidence->peak_factor;
}

/*
 * Unlike calm traffic, and yet as clients might send it: known ones that do something new, a crowd
 * at a service that was quiet, or a few uploads.
 */
static bool may_be_real(const struct answer *answer, const struct scope *scope)
{
    const struct spread spread = spread_over_all_calm(answer, scope);
    double bulk = 0;

    for (size_t i = 0; i < scope->flood.count; i++)
        if (scope->flood.items[i]->sample.length >= LEAST_BULK_LENGTH)
            bulk += scope->flood.items[i]->rate;
    return answer->vector.has_service && has_lasting_flows(scope->flood) &&
           (scope->calm.rate <= TOLERATED_SHARE * answer->advice->calm_rate ||
            spread.flood_known >= scope->flood.rate / 2 ||
            (spread.flood_keys < MANY_SOURCES && bulk >= scope->flood.rate / 2));
}

/* Real visitors must fit too, once they have answered. */
static double room_for_syns(const struct answer *answer, const struct scope *scope)
{
    const double rate = scope_excess(scope), packets = rate * answer->evidence->seconds;

    return fmax(fmax(fmin(rate / 50, packets / 100), fmin(100, packets / 50)),
                2.5 * calm_peak(answer, scope));
}

/* Room for real packets that were too rare to be sampled, at a five-hundredth of the flood. */
static void add_cap(struct answer *answer, const struct scope *scope)
{
    const double rate = scope_excess(scope);
    const double room = fmin(fmin(rate / 500, rate * answer->evidence->seconds / 200), 1000);

    if (!is_beyond_clients(answer, scope))
        return;
    if (answer->vector.may_drop && !answer->vector.scope.calm.count)
        add_statement(answer, scope, REMEDY_DROP, 0, key_lengths[0]);
    else if (scope->rule.unit == XL_CONNECTIONS)
        add_statement(answer, scope, REMEDY_CAP, room_for_syns(answer, scope), NULL);
    else
        add_statement(answer, scope, REMEDY_CAP, fmax(room, 2 * calm_peak(answer, scope)), NULL);
}

/* It holds however the packets change, and the hosts of a botnet cannot change their addresses. */
static bool add_limit_for_each(struct answer *answer, const struct scope *scope, double tolerance,
                               double least_share)
{
    const double least = scope->rule.unit == XL_CONNECTIONS ? 20 : 50;

    for (size_t i = 0; i < ARRAY_SIZE(key_lengths) && !scope->rule.stray; i++) {
        const double busiest = spread_of(scope, key_lengths[i], INFINITY).busiest_calm;
        const double limit = (double)rate_rounded(
            fmax(SOURCE_HEADROOM * busiest * answer->evidence->peak_factor, least));
        const struct spread spread = spread_of(scope, key_lengths[i], limit);

        if (spread.flood_over >= least_share * scope_excess(scope) &&
            spread.calm_over <= tolerance) {
            add_statement(answer, scope, REMEDY_PER_SOURCE, limit, key_lengths[i]);
            return true;
        }
    }
    return false;
}

static bool is_under_total(struct subset flood)
{
    double rate = 0;

    for (size_t i = 0; i < flood.count; i++)
        rate += flood.items[i]->is_under_total ? flood.items[i]->rate : 0;
    return rate > flood.rate / 2;
}

/* What the policy's total or `defend` lets in is by the operator's word bearable, and may be real.
 */
static void add_ceiling(struct answer *answer, const struct scope *scope, double rate)
{
    if (scope->rule.unit == XL_CONNECTIONS) {
        add_statement(answer, scope, REMEDY_CHALLENGE, room_for_syns(answer, scope), NULL);
        return;
    }
    if (!scope->rule.stray && answer->evidence->is_live && is_under_total(scope->flood)) {
        answer->advice->defers_to_total = true;
        return;
    }
    if (!scope->rule.stray)
        rate = fmax(rate, TOLERATED_CROWD * answer->evidence->threshold);
    if ((double)rate_rounded(rate) < 0.8 * scope->flood.rate)
        add_statement(answer, scope, REMEDY_CEILING, rate, NULL);
}

static void answer_lookalike(struct answer *answer, struct scope scope)
{
    scope = scope_narrow(&answer->advice->arena, scope);
    if (scope.flood.rate < 2 * calm_peak(answer, &scope))
        return;
    if (answer->evidence->rose_abruptly)
        add_ceiling(answer, &scope, 1.2 * calm_peak(answer, &scope));
    else
        answer->advice->finding = FOUND_GRADUAL_RISE;
}

void vector_answer(const struct evidence *evidence, struct vector vector, struct advice *advice)
{
    struct answer answer = {evidence, advice, vector};
    const double tolerance = TOLERATED_SHARE * advice->calm_rate;
    struct scope scope = vector.scope;
    struct rule marked;

    if (!is_worth_a_statement(&answer, &scope))
        return;
    scope = scope_at_victims(&advice->arena, evidence, scope);
    if (!advice->knows_calm) {
        if (scope.flood.rate >= advice->rate / 5)
            add_ceiling(&answer, &scope,
                        fmax(scope.flood.rate / 50, scope.rule.source_port.count ? 100 : 1000));
        return;
    }
    if (evidence->threshold > 0 && may_be_real(&answer, &scope)) {
        add_ceiling(&answer, &scope, 1.2 * calm_peak(&answer, &scope));
        return;
    }
    if (scope.calm.rate <= tolerance) {
        add_cap(&answer, &scope);
        return;
    }
    if (add_limit_for_each(&answer, &scope, tolerance, 0.98))
        return;
    for (size_t marks = 0; marks < MOST_MARKS && is_worth_a_statement(&answer, &scope) &&
                           mark_find(&advice->arena, &scope, tolerance, &marked);
         marks++) {
        const struct scope taken = scope_within(&advice->arena, &scope, &marked);

        if (!is_worth_a_statement(&answer, &taken))
            break;
        add_cap(&answer, &taken);
        scope = scope_without(&advice->arena, &scope, &marked);
    }
    if (is_worth_a_statement(&answer, &scope) &&
        !add_limit_for_each(&answer, &scope, tolerance, 0.9))
        answer_lookalike(&answer, scope);
}

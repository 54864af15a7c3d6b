#include "policy/grammar/otherwise.h"

#include <string.h>

#include "policy/grammar/details.h"
#include "policy/grammar/match.h"
#include "policy/grammar/print.h"
#include "policy/grammar/rule.h"
#include "util/memory.h"

static bool has_match(const struct rule *rule)
{
    /* The unit alone makes a rule on connections one for TCP. */
    const bool by_protocol =
        !rule_counts_connections(rule) && protocols_count(rule->protocols) < PROTOCOL_COUNT;

    return by_protocol || rule->port.count || rule->source_port.count ||
           addresses_given(&rule->from) || addresses_given(&rule->to) ||
           rule_has_field_match(rule) || rule->fragment || *rule->interface || rule->routes.count ||
           rule->methods.count || rule->otherwise;
}

bool rule_yields_to_otherwise(const struct rule *rule)
{
    return rule->also || rule->stray || rule->automatic ||
           ((rule->per_total || rule->per_destination) && !has_match(rule));
}

bool rule_spares_connections(const struct rule *rule)
{
    const bool names_protocols = protocols_count(rule->protocols) <= PROTOCOL_COUNT / 2;

    return rule->otherwise && rule->unit == XL_PACKETS && !names_protocols;
}

static bool claims(const struct rule *rule)
{
    return rule->action != XL_OBSERVE && !rule->otherwise && !rule_yields_to_otherwise(rule);
}

/* What two matches share starts at 0, or where a range of one starts or has just ended. */
static bool numbers_meet(const struct number_kind *kind, const struct number_match *a,
                         const struct number_match *b)
{
    bool meet = numbers_take(a, 0) && numbers_take(b, 0);

    for (size_t i = 0; !meet && i < a->count + b->count; i++) {
        const struct number_match *match = i < a->count ? a : b;
        const struct number_range range = match->ranges[i < a->count ? i : i - a->count];
        const uint32_t number = match->negated ? range.last + 1U : range.first;

        meet = number <= kind->most && numbers_take(a, number) && numbers_take(b, number);
    }
    return meet;
}

static bool icmp_types_meet(const struct icmp_match *a, const struct icmp_match *b)
{
    for (enum xl_family family = 0; family < XL_FAMILIES; family++)
        for (unsigned type = 0; type <= UINT8_MAX; type++)
            if (icmp_types_take(a, family, type) && icmp_types_take(b, family, type))
                return true;
    return false;
}

static bool patterns_meet(const struct xl_pattern *a, const struct xl_pattern *b)
{
    for (int at = a->offset > b->offset ? a->offset : b->offset;
         at < a->offset + a->size && at < b->offset + b->size; at++)
        if (a->bytes[at - a->offset] != b->bytes[at - b->offset])
            return false;
    return true;
}

static bool details_meet(const struct rule *a, const struct rule *b)
{
    return !(a->flags_set & b->flags_clear) && !(a->flags_clear & b->flags_set) &&
           numbers_meet(&length_numbers, &a->length, &b->length) &&
           numbers_meet(&ttl_numbers, &a->ttl, &b->ttl) &&
           icmp_types_meet(&a->icmp_type, &b->icmp_type) && patterns_meet(&a->payload, &b->payload);
}

/* Errs toward yes for tiers, whose members change, and for negations. */
static bool addresses_meet(const struct address_match *a, const struct address_match *b)
{
    for (size_t i = 0; i < a->ranges.count; i++)
        if (ranges_overlap(&b->ranges, a->ranges.items[i]))
            return true;
    return !a->ranges.count || !b->ranges.count || a->tier_count || b->tier_count || a->negated ||
           b->negated;
}

static bool interfaces_meet(const char *a, const char *b)
{
    return !*a || !*b || strcmp(a, b) == 0;
}

static bool may_share_traffic(const struct rule *a, const struct rule *b)
{
    bool protocol = false;

    for (size_t i = 0; i < PROTOCOL_COUNT; i++)
        protocol |= a->protocols[i] && b->protocols[i];
    return protocol && (a->unit == XL_REQUESTS) == (b->unit == XL_REQUESTS) &&
           (a->unit == XL_OPEN) == (b->unit == XL_OPEN) &&
           numbers_meet(&port_numbers, &a->port, &b->port) &&
           numbers_meet(&port_numbers, &a->source_port, &b->source_port) && details_meet(a, b) &&
           addresses_meet(&a->from, &b->from) && addresses_meet(&a->to, &b->to) &&
           interfaces_meet(a->interface, b->interface) && names_meet(&a->routes, &b->routes) &&
           names_meet(&a->methods, &b->methods);
}

/* `old` may be NULL. Packets and bytes are counted of the same traffic. */
static bool claimed_the_same(const struct rule *old, const struct rule *rule)
{
    if (!old || !claims(old) || (old->unit == XL_CONNECTIONS) != (rule->unit == XL_CONNECTIONS) ||
        (old->unit == XL_REQUESTS) != (rule->unit == XL_REQUESTS) ||
        (old->unit == XL_OPEN) != (rule->unit == XL_OPEN))
        return false;

    AUTO_FREE char *old_words = rule_match_words(old);
    AUTO_FREE char *words = rule_match_words(rule);

    return strcmp(old_words, words) == 0;
}

void policy_print_takeovers(const struct policy *before, const struct policy *after, FILE *out)
{
    const struct rule *end = after->rules + after->rule_count;

    for (const struct rule *rule = after->rules; rule < end; rule++) {
        if (!claims(rule) || claimed_the_same(policy_rule(before, rule->name), rule))
            continue;
        for (const struct rule *rest = after->rules; rest < end; rest++) {
            const struct rule *old = policy_rule(before, rest->name);

            if (rest->otherwise && old && old->otherwise && may_share_traffic(rule, rest))
                fprintf(out,
                        "note: '%1$s' takes what it matches from the 'otherwise' rule '%2$s'; to "
                        "keep both limits, add 'also' to '%1$s'\n",
                        rule->name, rest->name);
        }
    }
}

/* Which rules keep their traffic from `otherwise` rules. */
#include <string.h>

#include "policy/match.h"
#include "policy/print.h"
#include "util/memory.h"

static bool has_from(const struct rule *rule)
{
    return rule->from.ranges.count || rule->from.tier_count;
}

static bool has_match(const struct rule *rule)
{
    /* The unit alone makes a rule on connections one for TCP. */
    const bool by_protocol =
        rule->unit != XL_CONNECTIONS && protocols_count(rule->protocols) < PROTOCOL_COUNT;

    return by_protocol || rule->port.count || rule->source_port.count || has_from(rule) ||
           rule->to.count || *rule->interface || *rule->route || rule->otherwise;
}

bool rule_yields_to_otherwise(const struct rule *rule)
{
    return rule->also || ((rule->per_total || rule->per_destination) && !has_match(rule));
}

static bool claims(const struct rule *rule)
{
    return rule->action != XL_OBSERVE && !rule->otherwise && !rule_yields_to_otherwise(rule);
}

static bool takes_port(const struct port_match *match, uint32_t port)
{
    for (size_t i = 0; i < match->count; i++)
        if (match->ranges[i].first <= port && port <= match->ranges[i].last)
            return !match->negated;
    return !match->count || match->negated;
}

/* What two matches share starts at port 0, or where a range of one starts or has just ended. */
static bool ports_meet(const struct port_match *a, const struct port_match *b)
{
    bool meet = takes_port(a, 0) && takes_port(b, 0);

    for (size_t i = 0; !meet && i < a->count + b->count; i++) {
        const struct port_match *match = i < a->count ? a : b;
        const struct port_range range = match->ranges[i < a->count ? i : i - a->count];
        const uint32_t port = match->negated ? range.last + 1U : range.first;

        meet = port <= UINT16_MAX && takes_port(a, port) && takes_port(b, port);
    }
    return meet;
}

static bool ranges_meet(const struct ranges *a, const struct ranges *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (ranges_overlap(b, a->items[i]))
            return true;
    return !a->count || !b->count;
}

static bool names_meet(const char *a, const char *b)
{
    return !*a || !*b || strcmp(a, b) == 0;
}

/* Errs toward yes for tiers, whose members change, and for negated sources. */
static bool may_share_traffic(const struct rule *a, const struct rule *b)
{
    const bool plain_sources =
        !a->from.negated && !b->from.negated && !a->from.tier_count && !b->from.tier_count;
    bool protocol = false;

    for (size_t i = 0; i < PROTOCOL_COUNT; i++)
        protocol |= a->protocols[i] && b->protocols[i];
    return protocol && (a->unit == XL_REQUESTS) == (b->unit == XL_REQUESTS) &&
           ports_meet(&a->port, &b->port) && ports_meet(&a->source_port, &b->source_port) &&
           (!plain_sources || ranges_meet(&a->from.ranges, &b->from.ranges)) &&
           ranges_meet(&a->to, &b->to) && names_meet(a->interface, b->interface) &&
           names_meet(a->route, b->route);
}

/* `old` may be NULL. Packets and bytes are counted of the same traffic. */
static bool claimed_the_same(const struct rule *old, const struct rule *rule)
{
    if (!old || !claims(old) || (old->unit == XL_CONNECTIONS) != (rule->unit == XL_CONNECTIONS) ||
        (old->unit == XL_REQUESTS) != (rule->unit == XL_REQUESTS))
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

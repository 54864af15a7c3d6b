#include "suggest/victims.h"

#include "util/memory.h"

/* Shares of the excess. */
#define HEAVY_VICTIM 0.08
#define NEARLY_ALL   0.9

enum {
    MOST_VICTIMS = 12
};

static const uint8_t victim_lengths[][XL_FAMILIES] = {{32, 128}, {24, 64}, {16, 48}, {8, 32}};

struct arrival {
    struct prefix destination;
    double flood;
    double calm;
};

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

static int compare_arrivals(const void *a, const void *b)
{
    return prefix_order(((const struct arrival *)a)->destination,
                        ((const struct arrival *)b)->destination);
}

static struct prefix prefix_around(struct prefix a, struct prefix b)
{
    while (prefix_order(a, prefix_widen(b, a.length)))
        a = prefix_widen(a, a.length - 1);
    return a;
}

/* Each is as narrow as its flood. Returns how many they are, or 0 if they leave much of it out. */
static size_t find_victims(const struct arrival *all, size_t count, double excess,
                           const uint8_t lengths[XL_FAMILIES], struct prefix *victims)
{
    size_t found = 0;
    double covered = 0;

    for (size_t first = 0, end = 0; first < count && found < MOST_VICTIMS; first = end) {
        const uint8_t length = lengths[all[first].destination.family];
        const struct prefix block = prefix_widen(all[first].destination, length);
        struct prefix victim = block;
        double flood = 0, calm = 0;

        for (; end < count && !prefix_order(block, prefix_widen(all[end].destination, length));
             end++) {
            if (all[end].flood > 0)
                victim =
                    flood > 0 ? prefix_around(victim, all[end].destination) : all[end].destination;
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

struct scope scope_at_victims(struct arena *arena, const struct evidence *evidence,
                              struct scope scope)
{
    const size_t count = scope.flood.count + scope.calm.count;
    AUTO_FREE struct arrival *all = allocate(count + 1, sizeof(*all));
    struct prefix victims[MOST_VICTIMS];
    struct rule rule = scope.rule;
    bool spares_others = false;
    size_t found = 0;

    for (size_t i = 0; i < count; i++) {
        const bool is_calm = i >= scope.flood.count;
        const struct observation *each =
            is_calm ? scope.calm.items[i - scope.flood.count] : scope.flood.items[i];

        all[i] = (struct arrival){each->fields.destination, is_calm ? 0 : each->rate,
                                  is_calm ? each->rate : 0};
    }
    qsort(all, count, sizeof(*all), compare_arrivals);
    for (size_t i = 0; i < ARRAY_SIZE(victim_lengths) && !found; i++)
        found = find_victims(all, count, scope_excess(&scope), victim_lengths[i], victims);
    rule.to.ranges = (struct ranges){arena_allocate(arena, found, sizeof(struct range)), found};
    for (size_t i = 0; i < found; i++) {
        rule.to.ranges.items[i] = prefix_range(victims[i]);
        spares_others |= !is_sole_destination(evidence, victims[i]);
    }
    return spares_others ? scope_within(arena, &scope, &rule) : scope;
}

#include "suggest/spread.h"

#include <math.h>
#include <string.h>

#include "util/memory.h"

enum {
    /* One packet of a forged source may stand for thousands. */
    LEAST_SAMPLES = 4
};

struct keyed {
    struct prefix key;
    double rate;
    bool is_calm;
};

static int compare_keys(const void *a, const void *b)
{
    return prefix_order(((const struct keyed *)a)->key, ((const struct keyed *)b)->key);
}

struct spread spread_of(const struct scope *scope, const uint8_t lengths[XL_FAMILIES], double limit)
{
    const size_t count = scope->flood.count + scope->calm.count;
    AUTO_FREE struct keyed *all = allocate(count + 1, sizeof(*all));
    struct spread spread = {0};

    for (size_t i = 0; i < count; i++) {
        const bool is_calm = i >= scope->flood.count;
        const struct observation *each =
            is_calm ? scope->calm.items[i - scope->flood.count] : scope->flood.items[i];

        all[i] =
            (struct keyed){prefix_key(each->fields.source, lengths[each->fields.source.family]),
                           each->rate, is_calm};
    }
    qsort(all, count, sizeof(*all), compare_keys);
    for (size_t first = 0, end = 0; first < count; first = end) {
        double flood = 0, calm = 0;
        size_t samples = 0;

        for (; end < count && !compare_keys(&all[first], &all[end]); end++) {
            *(all[end].is_calm ? &calm : &flood) += all[end].rate;
            samples += !all[end].is_calm;
        }
        spread.flood_keys += samples > 0;
        spread.flood_known += calm > 0 ? flood : 0;
        spread.busiest_calm = fmax(spread.busiest_calm, calm);
        if (samples >= LEAST_SAMPLES && flood > limit) {
            spread.flood_over += flood - limit;
            spread.calm_over += calm;
        }
    }
    return spread;
}

/* Among a thousand samples, one in fifty repeats another if there are up to 25,000 flows. */
bool has_lasting_flows(struct subset subset)
{
    const size_t size = sizeof(const struct observation *);
    AUTO_FREE const struct observation **items = allocate(subset.count + 1, size);
    size_t repeats = 0;

    memcpy(items, subset.items, subset.count * size);
    qsort(items, subset.count, size, observation_compare_flows);
    for (size_t i = 1; i < subset.count; i++)
        repeats += !observation_compare_flows(&items[i - 1], &items[i]);
    return repeats >= LEAST_SAMPLES && repeats * 50 >= subset.count;
}

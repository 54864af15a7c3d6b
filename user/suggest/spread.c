#include "suggest/spread.h"

#include <math.h>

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
        spread.busiest_calm = fmax(spread.busiest_calm, calm);
        if (samples >= LEAST_SAMPLES && flood > limit) {
            spread.flood_over += flood - limit;
            spread.calm_over += calm;
        }
    }
    return spread;
}

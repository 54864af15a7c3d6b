/* Whether there is a flood, of what, and whether users are hurt. */
#pragma once

#include "report/flood.h"

struct situation {
    struct xl_traffic recent; /* of the last whole second */
    __u64 totals[XL_FIGURES]; /* since the limiter was loaded */
    uint64_t flood_seconds;
    struct flood latest; /* its id is how many there have been */
};

struct situation situation_of(const struct limiter *limiter);

/* Adds `rates`, `flood` and `last_flood` to the object. */
void situation_add_json(const struct situation *situation, bool samples, json_t *object);
void situation_add_rows(const struct situation *situation, struct table *table);

/* Past and present floods, for people and for programs. */
#pragma once

#include "kernel/state/droppers.h"
#include "kernel/state/floods.h"
#include "report/json.h"
#include "report/table.h"

json_t *flood_json(const struct flood *flood);

/* For a table of two columns. */
void flood_add_rows(const struct flood *flood, struct table *table);

/* Whether there is a flood, of what, and whether users are hurt. */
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

/* The guards and totals that are dropping now. */
bool dropping_any(const struct droppers *droppers);
json_t *dropping_json(const struct droppers *droppers);

/* To a table of two columns. */
void dropping_add_rows(const struct droppers *droppers, struct table *table);

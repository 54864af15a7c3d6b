/* The guards and totals that are dropping now, as `status` and `explain` show them. */
#pragma once

#include "kernel/state/droppers.h"
#include "report/json.h"
#include "report/table.h"

bool dropping_any(const struct droppers *droppers);
json_t *dropping_json(const struct droppers *droppers);

/* To a table of two columns. */
void dropping_add_rows(const struct droppers *droppers, struct table *table);

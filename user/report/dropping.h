/* The guards and totals that are dropping now, as `status` and `explain` show them. */
#pragma once

#include "kernel/state/floods.h"
#include "report/json.h"
#include "report/table.h"

bool dropping_any(const struct floods *floods);
json_t *dropping_json(const struct floods *floods);

/* To a table of two columns. */
void dropping_add_rows(const struct floods *floods, struct table *table);

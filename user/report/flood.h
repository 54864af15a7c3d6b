/* The record of a flood, for people and for programs. */
#pragma once

#include "kernel/state/floods.h"
#include "report/json.h"
#include "report/table.h"

/* As in "udp from 192.0.2.7 to 192.0.2.1 port 53, held by rule dns". The caller frees it. */
char *flood_summary(const struct flood *flood);

/* As in "2026-01-31T03:00:41Z, for 23s in 4 pulses". Likewise. */
char *flood_times(const struct flood *flood);

json_t *flood_json(const struct flood *flood);

/* For a table of two columns. */
void flood_add_rows(const struct flood *flood, struct table *table);

/* What regulars and new clients met with, from the figures of a flood or of one second. */
#pragma once

#include "report/json.h"
#include "report/table.h"
#include "xdplimit/floods.h"

/* Adds `regulars`, `strangers` and `handshakes` to the object. */
void losses_add_json(const __u64 figures[XL_FIGURES], json_t *object);

/* `unit` follows each count: "/s" or "". */
void losses_add_rows(const __u64 figures[XL_FIGURES], const char *unit, struct table *table);

/* Points in time as users type them after --since and --until. */
#pragma once

#include "util/error.h"

#include <stdint.h>

/* A duration ago (10min, 2h), a month (2026-12), a day (2026-12-31), a time of day
 * (2026-12-31T10:00[:00][Z|+01:00], also with a space) or @SECONDS since 1970. UTC unless the text
 * says otherwise. Moments before 1970 become 0. */
enum result moment_parse(const char *text, uint64_t now_utc_ms, uint64_t *utc_ms);

/* Numbers and times for people. Each result lasts to the end of its statement:
 * `count_text(n).text`. */
#pragma once

#include <stdint.h>

struct figure {
    char text[64];
};

/* 1,234,567 */
struct figure count_text(uint64_t count);

/* 512 B, 1.5 MiB */
struct figure bytes_text(uint64_t bytes);

/* 250ms, 3h59m58s, forever. From a second on, rounded up to whole seconds. */
struct figure span_text(uint64_t ms);

/* 2026-01-31T23:59:59Z */
struct figure utc_text(uint64_t utc_ms);

/* "" for 1, else "s". */
const char *plural(uint64_t count);

/* Counts, durations and rates, and their text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"
#include "xdplimit/policy.h"

struct rate {
    uint64_t amount;
    uint64_t period_ms; /* or XL_MONTH_MS */
};

enum {
    QUANTITY_TEXT_SIZE = 64
};

/* 1000, 10k, 1.5M. */
enum result count_parse(const char *text, uint64_t *count);

/* 3600, 500ms, 10min, 3h59m58s; "forever" and -1 give XL_FOREVER. Never 0. */
enum result duration_parse(const char *text, uint64_t *ms);

/* How long a rule lasts: a duration of up to ten years. */
enum result term_parse(const char *text, uint64_t *ms);

/* These return `text`, which parses back to the same value. */
const char *duration_format(uint64_t ms, char text[QUANTITY_TEXT_SIZE]);
const char *rate_format(struct rate rate, enum xl_unit unit, char text[QUANTITY_TEXT_SIZE]);

/* A count, or a size such as 64kB, 10MiB or 100mbit. `unit` becomes XL_PACKETS or XL_BYTES. */
enum result amount_parse(const char *text, uint64_t *amount, enum xl_unit *unit);
const char *amount_format(uint64_t amount, enum xl_unit unit, char text[QUANTITY_TEXT_SIZE]);

/* 100/s, 5/10s, 1M/month, 20mbit/s. `unit` becomes XL_PACKETS or XL_BYTES. */
enum result rate_parse(const char *text, struct rate *rate, enum xl_unit *unit);

/* Decimal digits and nothing else, up to `maximum`. Sets no message. */
bool integer_parse(const char *text, uint32_t maximum, uint32_t *value);

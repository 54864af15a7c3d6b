/* How reports lump sources together: --per /24,/48. */
#pragma once

#include "kernel/state/subject.h"

struct grouping {
    uint8_t length[XL_FAMILIES];
};

/* Keeps every subject as it is. */
#define NO_GROUPING ((struct grouping){{32, 128}})

/* "/24,/48", "/24" or "source". NULL, and a length that is left out, mean a source. */
enum result grouping_parse(const char *text, struct grouping *grouping);

/* An API key, or a prefix that is already wider, stays as it is. */
struct subject grouping_apply(struct grouping grouping, struct subject subject);

/* How reports that list sources group them, name them and cut the list. */
#pragma once

#include "kernel/load/snapshot.h"
#include "kernel/state/subject.h"

/* As in --per /24,/48. */
struct grouping {
    uint8_t length[XL_FAMILIES];
};

/* Keeps every subject as it is. */
#define NO_GROUPING ((struct grouping){{32, 128}})

/* "/24,/48", "/24" or "source". NULL, and a length that is left out, mean a source. */
enum result grouping_parse(const char *text, struct grouping *grouping);

/* An API key, or a prefix that is already wider, stays as it is. */
struct subject grouping_apply(struct grouping grouping, struct subject subject);

/* The value of --rows. Leaves `rows` alone if `text` is NULL. */
enum result rows_parse(const char *text, size_t *rows);

/*
 * Brings `names`, which may be zeroed, up to the policy in force. API keys may be very many,
 * so their labels are read only if asked for.
 */
enum result names_refresh(const struct limiter *limiter, bool labels, struct snapshot *names);

/* What refuses a source where no rule does, such as "guard syn". */
const char *cause_name(enum xl_reason reason);

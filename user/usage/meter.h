/* Metering for the daemon. No call waits for the disk. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "database/database.h"
#include "util/error.h"

struct meter;

/* Touches the disk only once there is something to store. */
enum result meter_open(const char *state_dir, struct meter **meter);

/* Stores what is left, and fails if that is lost. */
enum result meter_close(struct meter **meter);

struct metered {
    const char *customer; /* digest_name(), or NULL for a client with no key in any tier */
    const char *tier;     /* "" for none */
    const char *rule;     /* "" if no rule judged the request */
    const char *subject;  /* under a rule per subject, in the place of the customer; else NULL */
    int64_t surcharge;    /* what it costs past one unit, or all that a settlement adds */
    bool is_settlement;   /* and so no further request */
    uint32_t age_ms;      /* of the request that it settles */
};

void meter_count(struct meter *meter, struct metered metered, bool admitted, uint64_t utc_ms);

/* In Prometheus's text format. */
void meter_print_metrics(struct meter *meter, FILE *out);

/* The guards, totals and automatic rules that are dropping. */
#pragma once

#include "kernel/load/limiter.h"
#include "xdplimit/droppers.h"

/* One that could be. */
struct dropper {
    char name[XL_NAME_SIZE]; /* of the guard or the rule */
    const char *kind;        /* "guard", "total", or "rule" for any other that is automatic */
    bool is_dropping;
    uint64_t since_utc_ms; /* if so */
};

struct droppers {
    struct dropper items[XL_REASONS + XL_MAX_RULES];
    size_t count;
};

void droppers_read(const struct limiter *limiter, const struct xl_policy *compiled,
                   struct droppers *droppers);

/*
 * Logs the end of each flood of `compiled` that has ceased, or whose rule `next` lacks. No packet
 * need come after a flood, so those who read the log call this first.
 */
void droppers_settle(const struct limiter *limiter, const struct xl_policy *compiled,
                     const struct xl_policy *next);

/* For a request that a rule has refused. */
void dropper_note(const struct limiter *limiter, const struct xl_policy *compiled,
                  const struct xl_rule *rule, uint64_t now_ms);

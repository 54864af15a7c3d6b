/* What has passed and what was dropped, in all, by reason and by rule. */
#pragma once

#include "kernel/state/counters.h"
#include "report/json.h"

struct rule_stats {
    struct xl_rule_counters counters;
    uint32_t id;
    bool is_automatic;
    uint64_t left_ms;  /* of a temporary rule; else 0 */
    enum xl_unit unit; /* a request counts as a packet of no bytes */
};

struct stats {
    uint64_t at_ms;
    struct xl_stats totals;
    struct rule_stats rules[XL_MAX_RULES]; /* in the order written */
    size_t rule_count;
};

enum result stats_gather(const struct limiter *limiter, struct stats *stats);

json_t *stats_json(const struct stats *stats);

/* With `earlier`, adds the rates since then. */
void stats_print(const struct stats *stats, const struct stats *earlier, FILE *out);

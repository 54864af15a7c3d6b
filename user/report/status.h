/* How a limiter stands. */
#pragma once

#include "kernel/ledger.h"
#include "kernel/links.h"
#include "report/json.h"

struct status {
    const char *pin_dir;
    uint64_t loaded_utc_ms;
    struct link_status links[XL_MAX_LINKS];
    size_t link_count;
    size_t rules;
    size_t shared_rules;
    bool observe;
    size_t hand_bans;
    size_t rule_bans;
    struct table_use tables[XL_TABLES]; /* but for the bans */
    uint64_t memory_bytes;
    struct xl_cluster cluster; /* XL_CLUSTER_NONE unless `serve` has just reported */
};

/* Reads no list, so it is quick enough for each scrape. */
enum result status_gather(const struct limiter *limiter, struct status *status);

/* What only the policy as written can tell. */
struct policy_status {
    size_t entries[LIST_TIER + 1];
    size_t keys;
    bool unsaved;
};

enum result policy_status_gather(const struct limiter *limiter, struct policy_status *status);

struct xl_cluster cluster_status(const struct limiter *limiter);

json_t *status_json(const struct status *status, const struct policy_status *policy);
void status_print(const struct status *status, const struct policy_status *policy, FILE *out);

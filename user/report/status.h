/* How a limiter stands. */
#pragma once

#include "kernel/attach/links.h"
#include "kernel/state/droppers.h"
#include "kernel/state/ledger.h"
#include "kernel/state/open.h"
#include "policy/model/missing.h"
#include "report/flood.h"

struct status {
    const char *pin_dir;
    uint64_t loaded_utc_ms;
    struct link_status links[2 * XL_MAX_LINKS]; /* then those that are awaited, as NO_LINK */
    size_t link_count;
    char fault[256]; /* of the policy file, while the last good one stands in for it; or "" */
    size_t rules;
    size_t shared_rules;
    size_t automatic_rules;
    bool observe;
    bool samples;
    bool is_defended; /* `serve` has just looked for a flood */
    struct open_use open;
    uint64_t unused; /* see status_count_unused() */
    struct droppers droppers;
    struct situation situation;
    bool is_notifying; /* `serve` has just looked for something to tell */
    size_t hand_bans;
    size_t holds; /* among those */
    size_t rule_bans;
    struct table_use tables[XL_TABLES]; /* but for the bans */
    struct forgetful_rule {
        char name[XL_NAME_SIZE];
        bool lost_spending; /* within its period */
        bool lost_bans;     /* before their end */
    } forgetful[XL_MAX_RULES];
    size_t forgetful_count;
    uint64_t memory_bytes;
    struct xl_cluster cluster; /* XL_CLUSTER_NONE unless `serve` has just reported */
};

/* Reads no list, so it is quick enough for each scrape. */
enum result status_gather(const struct limiter *limiter, struct status *status);

/* Apart, as it reads all of the host's sockets. */
void status_count_unused(struct status *status);

/* What only the policy as written can tell. */
struct policy_status {
    size_t entries[LIST_TIER + 1];
    size_t keys;
    bool unsaved;
    struct defence defence;
    struct policy *outline;
    struct missing_files missing;
};

enum result policy_status_gather(const struct limiter *limiter, struct policy_status *status);
void policy_status_free(struct policy_status *status);

json_t *status_json(const struct status *status, const struct policy_status *policy);
void status_print(const struct status *status, const struct policy_status *policy, FILE *out);

/* One limit across servers, through Redis. Only cluster_join() waits for the network. */
#pragma once

#include <event2/event.h>

#include "view/view.h"

struct cluster;

struct cluster_options {
    const char *url;
    const char *ca_file;   /* or NULL, to trust the system's authorities */
    const char *state_dir; /* must outlast the cluster */
};

/* Fails only for bad options. It connects, and reconnects, by itself. */
enum result cluster_open(struct event_base *base, struct view *view,
                         const struct cluster_options *options, struct cluster **cluster);

/*
 * Turns the event loop until this server has caught up with the others, or Redis has failed, or
 * 300 ms have gone, or the loop is told to exit. A request decided before would be decided alone.
 */
void cluster_join(struct cluster *cluster);

/* For CLEANUP. Answers what is still being asked with STRICT_UNKNOWN. */
void cluster_close(struct cluster **cluster);

enum strict_outcome {
    STRICT_UNKNOWN, /* Redis did not say in time, so this host's own decision stands */
    STRICT_ADMITTED,
    STRICT_REFUSED,
};

struct strict_budget {
    uint64_t remaining;
    uint64_t wait_ms; /* until there is room for the cost if that was refused, or else for 1 */
    uint64_t whole_in_ms;
};

struct strict_verdict {
    enum strict_outcome outcome;
    uint8_t rule; /* the number of the one that has least room left */
    uint64_t remaining;
    uint64_t wait_ms; /* the longest of any rule */
    uint64_t whole_in_ms;
    uint64_t rules;                      /* those that Redis has spoken of */
    const struct strict_budget *budgets; /* theirs, by rule number; only during the callback */
};

struct strict_charge {
    int64_t amount;      /* 0 only asks */
    bool is_settlement;  /* it is added whatever the limit, and may be negative */
    uint64_t unreturned; /* of a negative one, the part that other servers have admitted */
};

typedef void (*strict_callback)(const struct strict_verdict *verdict, void *argument);

/*
 * Charges a cost to all of the strict `rules` of the view's snapshot, or to none. Calls back
 * exactly once, soon, and perhaps before it returns. The ledger must hold that cost as a
 * provisional charge from before the call until the callback confirms or overrules it.
 */
void cluster_ask(struct cluster *cluster, const struct ask *request, uint64_t rules,
                 struct strict_charge charge, strict_callback callback, void *argument);

/* In Prometheus's text format. */
void cluster_print_metrics(const struct cluster *cluster, FILE *out);

/* The daemon's parts, and its life from start to signal. */
#pragma once

#include "quota/keeper.h"
#include "serve/connections.h"
#include "serve/defence.h"
#include "serve/dispatcher.h"
#include "serve/evictor.h"
#include "serve/notifier.h"

struct daemon_options {
    const char *pin_dir;
    const char *listen; /* or NULL */
    const char *state_dir;
    const char *redis_url;      /* or NULL */
    const char *redis_ca;       /* likewise */
    const char *const *callers; /* users to believe, beside the usual ones */
    size_t caller_count;
    bool trusts_request_id;
};

struct daemon {
    struct event_base *base;
    struct view view;
    struct meter *meter;
    struct quota_store *quotas;
    struct cluster *cluster; /* NULL without Redis */
    struct dispatcher *dispatcher;
    struct listeners listeners;
    struct connections *connections;
    struct callers *callers;
    struct scrapes *scrapes;
    struct defender defender;
    struct evictor evictor;
    struct notifier notifier;
    uint64_t bad_checks; /* answered with 400 */
    bool trusts_request_id;
};

/* Returns after SIGTERM or SIGINT, and fails then if usage has been lost. */
enum result daemon_run(const struct daemon_options *options);

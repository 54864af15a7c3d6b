/* Deciding one request. The BPF program judges; this knows nothing of HTTP or of waiting. */
#pragma once

#include "kernel/compile/compile.h"
#include "serve/reply.h"
#include "usage/meter.h"

struct request {
    struct prefix source;
    struct xl_address key; /* the digest of whatever key was given */
    bool has_key;
    bool cannot_wait;   /* a queue must refuse it rather than hold it */
    bool caller_delays; /* a queue's reply goes at once, and says how long to hold the request */
    bool route_only;    /* rules with no route have judged it already */
    char route[XL_NAME_SIZE]; /* in lower case; "" for none */
};

/* To begin, set the first four fields, and zero the rest. */
struct checker {
    struct view *view;
    bool has_cluster;
    void (*meter)(void *argument, struct metered metered, bool admitted);
    void *meter_argument;

    /* Worked out from the view's snapshot. */
    uint64_t serial;
    uint64_t unrouted_rules;
    uint64_t strict_rules;
    uint64_t leaky_rules;
    struct tier_rules rules_by_key_list[POLICY_MAX_LISTS];
};

struct check {
    struct request request;
    struct reply reply;
    bool queued;         /* a `leaky` rule admitted it */
    uint64_t release_us; /* if so, when its reply may go, on the limiter's clock */
    struct xl_exchange exchange;
    uint64_t strict_rules;           /* not 0 while the reply awaits check_settle() */
    uint32_t rule_ids[XL_MAX_RULES]; /* then, of the rules it matched: the policy may change */
};

/* Charges and meters check->request, and fills in the rest. */
void check_begin(struct checker *checker, struct check *check);

/* Ends a check that has `strict_rules` with what Redis said of them. */
void check_settle(struct checker *checker, struct check *check, struct strict_verdict verdict);

/* `shared strict`: Redis decides each request. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/connection.h"
#include "cluster/message.h"
#include "cluster/shares.h"

enum {
    STRICT_OUTCOMES = STRICT_REFUSED + 1,
    MOST_DOUBTS = MESSAGE_MOST_ITEMS / 4,
};

struct strict {
    struct redis_connection *connection;
    struct shares shares;
    struct batch *open; /* the questions of this turn of the event loop */
    struct event *turn_end;
    LIST_HEAD(, postponed) postponed;
    struct event *retry;
    uint64_t retried_ms; /* when a request last had a connection tried */
    bool is_closing;
    unsigned overdue; /* while any answer is, no more requests wait for Redis */
    uint64_t outcomes[STRICT_OUTCOMES];
    uint64_t restored; /* the sum of what was written back */
    uint64_t losses;   /* times that Redis lacked what it had been told */

    /* For the next round: budgets of which Redis may lack other servers' shares, and refunds. */
    struct spent doubts[MOST_DOUBTS];
    size_t doubt_count;
};

/* `strict` must be zero. Close it after the connection. */
void strict_open(struct strict *strict, struct redis_connection *connection, struct shares shares);
void strict_close(struct strict *strict);

/* As cluster_ask(), for keys made since the last shares_follow(). */
void strict_ask(struct strict *strict, const struct strict_key *keys, size_t count,
                struct strict_charge charge, strict_callback callback, void *argument);

/* Clears what a subject has spent under every strict rule. */
void strict_forget(struct strict *strict, struct subject subject);

/* `shared strict`: Redis decides each request. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/connection.h"
#include "kernel/state/subject.h"

enum {
    STRICT_OUTCOMES = STRICT_REFUSED + 1,
};

struct strict {
    struct redis_connection *connection;
    unsigned overdue; /* while any answer is, no more requests wait for Redis */
    uint64_t outcomes[STRICT_OUTCOMES];
};

/* As cluster_ask(). */
void strict_ask(struct strict *strict, const struct view *view, const struct xl_ask *request,
                uint64_t rules, strict_callback callback, void *argument);

/* Clears what a subject has spent under every strict rule. */
void strict_forget(struct strict *strict, const struct view *view, struct subject subject);

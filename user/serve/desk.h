/* Takes requests and gives each its reply: at once, after Redis, or when its turn has come. */
#pragma once

#include "serve/check.h"

struct desk;

typedef void (*reply_callback)(void *caller, const struct reply *reply);

/* `cluster` may be NULL. All are borrowed. */
struct desk *desk_new(struct event_base *base, struct view *view, struct meter *meter,
                      struct cluster *cluster, reply_callback deliver);

/* For CLEANUP. Close the cluster first. Requests in a queue were admitted, and leave at once. */
void desk_close(struct desk **desk);

/* Delivers exactly one reply to `caller`, perhaps before it returns. `id` may be NULL. */
void desk_submit(struct desk *desk, const struct request *request, const char *id, void *caller);

/* How many callers have no reply yet. */
size_t desk_waiting(const struct desk *desk);

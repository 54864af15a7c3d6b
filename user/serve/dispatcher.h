/* Takes requests and gives each its reply: at once, after Redis, or when its turn has come. */
#pragma once

#include "serve/check.h"

struct dispatcher;

struct caller {
    void (*on_reply)(void *argument, const struct reply *reply);
    void *argument;
    size_t most_held; /* with so many callers waiting, a queue refuses it; 0 if it holds its own */
};

/* `cluster` may be NULL. All are borrowed. */
struct dispatcher *dispatcher_new(struct event_base *base, struct view *view, struct meter *meter,
                                  struct cluster *cluster);

/* For CLEANUP. Close the cluster first. Requests in a queue were admitted, and leave at once. */
void dispatcher_close(struct dispatcher **dispatcher);

/* Delivers exactly one reply to `caller`, once all that is ready has been read, or sooner. `id` may
 * be NULL. */
void dispatcher_submit(struct dispatcher *dispatcher, const struct request *request, const char *id,
                       struct caller caller);

bool dispatcher_awaits_redis(const struct dispatcher *dispatcher);

/* How many callers have no reply yet, and the requests that their callers are holding. */
size_t dispatcher_waiting(struct dispatcher *dispatcher);

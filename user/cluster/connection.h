/* The one connection to Redis. Nothing here waits, not even for a name to be resolved. */
#pragma once

#include <event2/event.h>
#include <hiredis/async.h>

#include "cluster/query.h"
#include "cluster/scripts.h"
#include "cluster/url.h"
#include "xdplimit/control.h"

/* Waits are counted in ticks, so that a stall of this process is not held against Redis. */
enum {
    TICK_MS = 100,
    PATIENCE_TICKS = 15,
    SCRIPT_DIGEST_SIZE = 41,
};

enum connection_state {
    CONNECTION_DOWN,
    CONNECTION_RESOLVING,
    CONNECTION_GREETING,
    CONNECTION_READY,
};

struct redis_connection {
    struct event_base *base;
    struct redis_url url;
    enum connection_state state;
    unsigned ticks;     /* in this state */
    unsigned greetings; /* yet to be answered */
    uint64_t attempts;
    uint64_t serial; /* grows each time it becomes ready */
    struct lookup *lookup;
    redisAsyncContext *context;
    char digests[SCRIPTS][SCRIPT_DIGEST_SIZE];
    char fault[XL_REASON_SIZE]; /* why it last went down */
};

enum result connection_open(struct redis_connection *connection, struct event_base *base,
                            const char *url);
void connection_close(struct redis_connection *connection);

/* Call it every TICK_MS: it connects, and gives up on attempts that hang. */
void connection_tick(struct redis_connection *connection);

/* What is still unanswered gets a NULL reply. */
void connection_drop(struct redis_connection *connection, const char *fault);

/* The first words of a call to a script. */
struct query connection_script(const struct redis_connection *connection, enum script script,
                               size_t keys);

/* If it returns true, `callback` (which may be NULL) is called once, later. */
bool connection_send(struct redis_connection *connection, const struct query *query,
                     redisCallbackFn *callback, void *argument);

/* False for no reply; also for an error or a reply that is not `well_formed`, which end it. */
bool connection_accepts(struct redis_connection *connection, const redisReply *reply,
                        bool well_formed);

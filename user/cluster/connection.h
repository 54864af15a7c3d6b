/*
 * The one connection to Redis. Nothing here waits, not even for a name to be resolved.
 *
 * Under Redis Cluster all our keys have one hash tag, because a script may only touch keys of one
 * slot. So one connection still does, to whichever node has that slot.
 */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "cluster/nodes.h"
#include "cluster/query.h"
#include "cluster/stream.h"
#include "cluster/url.h"
#include "xdplimit/control.h"

/* The Lua scripts that Redis runs, built into the program. */
enum script {
    SCRIPT_ROUND,
    SCRIPT_STRICT,
    SCRIPTS,
};

const char *script_text(enum script script);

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

/* `reply` is NULL if the connection has ended. */
typedef void (*reply_callback)(const redisReply *reply, void *argument);

struct redis_connection {
    void (*on_ready)(void *argument); /* the owner sets these two */
    void *argument;

    struct event_base *base;
    struct redis_url url;
    enum connection_state state;
    unsigned ticks;        /* in this state */
    unsigned scripts_due;  /* being loaded */
    unsigned redirections; /* in this attempt */
    uint64_t attempts;
    bool is_proven; /* the owner sets it once Redis has taken a write; a drop clears it */
    struct node node;
    struct nodes nodes;
    bool is_sharded;
    struct lookup *lookup;
    struct event *lookup_poll;
    struct stream stream;
    STAILQ_HEAD(, command) unanswered;
    char digests[SCRIPTS][SCRIPT_DIGEST_SIZE];
    char fault[XL_REASON_SIZE]; /* why it last went down */
};

/* `ca_file` may be NULL. Close it even after an error. */
enum result connection_open(struct redis_connection *connection, struct event_base *base,
                            const char *url, const char *ca_file);
void connection_close(struct redis_connection *connection);

/* Call it every TICK_MS: it connects, and gives up on attempts that hang. */
void connection_tick(struct redis_connection *connection);

/* If it is down, makes the next attempt now. */
void connection_retry(struct redis_connection *connection);

/* What is still unanswered gets a NULL reply. */
void connection_drop(struct redis_connection *connection, const char *fault);

/* The first words of a call to a script. If Redis has lost the script, it is loaded again. */
struct query connection_script(const struct redis_connection *connection, enum script script,
                               size_t keys);

/* Adds the name of a key, given without KEY_PREFIX. */
void connection_add_key(const struct redis_connection *connection, struct query *query,
                        const char *name);

/* If it returns true, `callback` (which may be NULL) is called once, later. */
bool connection_send(struct redis_connection *connection, const struct query *query,
                     reply_callback callback, void *argument);

/* False for no reply; also for an error or a reply that is not `well_formed`, which end it. */
bool connection_accepts(struct redis_connection *connection, const redisReply *reply,
                        bool well_formed);

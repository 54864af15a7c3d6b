/*
 * Rounds with Redis, one at a time. A round writes to the log that all servers share and reads on
 * in it. Spending is sent once and never again, and the place in the log is kept with the limiter,
 * so nothing is counted twice, whatever fails or restarts.
 */
#pragma once

#include "cluster/local_bans.h"
#include "cluster/names.h"
#include "cluster/recount.h"
#include "cluster/spending.h"

enum {
    EPOCH_SIZE = 24,
    SCAN_CURSOR_SIZE = 24,
};

/* A check reads all the bans in Redis, a page a round. Changes to bans wait for its end. */
enum check_stage {
    CHECK_WANTED,
    CHECK_BANS,
    CHECK_ENDLESS,
    CHECK_READ,
    CHECK_DONE,
};

struct exchange {
    struct view *view;
    struct redis_connection connection;
    struct strict strict;
    struct recount recount;
    struct spending spending;
    struct ban_book book;
    struct local_bans local;

    uint64_t view_serial;
    char sender[SENDER_SIZE];
    char former_sender[SENDER_SIZE]; /* this server's before a reboot */
    char epoch[EPOCH_SIZE];
    struct moment now; /* of the last round */
    uint64_t rounds;

    unsigned replies_due;
    unsigned ticks_waited;
    bool tick_due; /* the next round is a full one; others only catch up */
    bool is_full;  /* the one under way is */
    bool log_has_more;
    size_t entries_asked;

    enum check_stage check;
    char scan_cursor[SCAN_CURSOR_SIZE];
    uint64_t checked_ms;
    uint64_t purged_ms;
};

/* `exchange` must be zero. Close it even after an error. */
enum result exchange_open(struct exchange *exchange, struct event_base *base, struct view *view,
                          const struct cluster_options *options);
void exchange_close(struct exchange *exchange);

/* Call it every TICK_MS. */
void exchange_tick(struct exchange *exchange);

/* Whether rounds go through. */
bool exchange_is_working(const struct exchange *exchange);

/* Passes on what commands have changed, ahead of anything that is sent after. */
void exchange_hear_commands(struct exchange *exchange);

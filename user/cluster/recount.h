/*
 * Claims this server's share of every strict budget, also of those that get no request here. It
 * goes round the ledger slowly at all times, since Redis does not say when it evicts a key, and
 * quickly when Redis may have lost something.
 */
#pragma once

#include "cluster/strict.h"

enum {
    MOST_RECOUNTED = 256, /* in one call, which holds Redis up for about 3 ms */
};

enum recount_pass {
    PASS_ROUTINE,
    PASS_UNSENT, /* only what was admitted alone */
    PASS_URGENT,
};

struct recount {
    struct strict *strict;
    struct event *timer;
    enum recount_pass pass;
    uint32_t next_slot;
    uint64_t edition;
    uint64_t losses;        /* of `strict`, when this pass began */
    uint64_t decided_alone; /* likewise, when the last PASS_UNSENT did */
    bool is_waiting;        /* for Redis */
    bool is_unverified; /* Redis may have lost anything, and has answered no urgent call since */
    bool has_lost;      /* since the last pass that found nothing lost */
    bool has_missed;    /* a call of this pass was not answered */

    struct strict_key wanted[MOST_DOUBTS];
    size_t wanted_count;
};

void recount_open(struct recount *recount, struct strict *strict);
void recount_close(struct recount *recount);

/* Call it every TICK_MS. */
void recount_step(struct recount *recount);

/* Redis may have lost anything. */
void recount_restart(struct recount *recount);

/* Of another server's message, takes the budgets that it has doubts about. */
void recount_hear(struct recount *recount, const struct spent *items, size_t count);

/* Why Redis's counts cannot be trusted yet, or NULL. */
const char *recount_fault(const struct recount *recount);

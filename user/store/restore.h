/*
 * Putting what a store holds into a limiter. It adds what has not lapsed, and lifts or refunds
 * nothing, so a second time changes nothing.
 */
#pragma once

#include "kernel/state/bans.h"
#include "kernel/state/key_room.h"
#include "store/mirror.h"

struct restoration {
    const struct limiter *limiter;
    const struct snapshot *snapshot; /* with its keys */
    int importer;
    struct key_room room;
    struct backup_counts counts;
    struct bans orphans; /* on all traffic, which no rule can keep. They point into their sheets */
};

struct restoration restoration_of(const struct limiter *limiter, const struct snapshot *snapshot,
                                  int importer);
void restoration_close(struct restoration *restoration);

/* Adds to `left_out` the budgets and bans that have no place in the policy. */
enum result restore_sheet(struct restoration *restoration, struct store *store,
                          const struct sheet *sheet, size_t *left_out);

enum restore_source {
    RESTORE_BACKUP, /* all that it has */
    RESTORE_STORE,  /* what earlier limiters have left. That is dropped if it has found a place */
    RESTORE_STORE_ONCE, /* and also if it has not. Quotas always stay, for the daemon */
};

/* Needs the lock. Warns of each rule whose records are left out. */
enum result restore_all(const struct limiter *limiter, struct store *store,
                        enum restore_source source, struct backup_counts *counts);

/* The credits under `rules`, from the usage database: they may be newer than the store's. */
enum result restore_credits(const struct limiter *limiter, const struct xl_policy *compiled,
                            uint64_t rules, const char *state_dir);

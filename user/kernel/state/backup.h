/* Bans and spent budgets in a file. */
#pragma once

#include <stdio.h>

#include "kernel/load/limiter.h"

struct backup_counts {
    size_t bans;
    size_t budgets;
};

/* Needs the lock. The caller checks the stream for errors. */
enum result backup_write(const struct limiter *limiter, FILE *out, struct backup_counts *counts);

/* A file that has been found whole and sound. */
struct backup {
    struct mapping file;
    const struct backup_header *header;
    const struct backup_rule *rules;
    const struct backup_hand_ban *hand_bans;
    const struct record *records;
    size_t record_count;
};

enum result backup_open(const char *path, struct backup *backup);
void backup_close(struct backup *backup);

/* Whether it was taken from this very limiter. */
bool backup_is_of(const struct backup *backup, const struct limiter *limiter);

/*
 * Needs the lock. Adds what has not lapsed, and lifts or refunds nothing, so a second time changes
 * nothing. Warns of each rule whose records have no place in the policy.
 */
enum result backup_restore(const struct backup *backup, const struct limiter *limiter,
                           struct backup_counts *counts);

/* A backup: a store of one limiter in a file of its own, sealed by a digest. */
#pragma once

#include "store/mirror.h"

/* Needs the lock. It replaces the file in one step. */
enum result backup_write(const struct limiter *limiter, const char *path,
                         struct backup_counts *counts);

/* Into memory, and only if it is whole and sound. It may be of release 0.2.0. */
enum result backup_open(const char *path, struct store *backup);

/* Whether it was taken from this very limiter. */
bool backup_is_of(struct store *backup, const struct limiter *limiter);

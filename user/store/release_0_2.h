/* The backups and quota journals of release 0.2.0, and their way into the store. */
#pragma once

#include "store/store.h"

/* All of a regular file. An empty one gives no mapping. */
enum result file_map(const char *path, struct mapping *file);

bool is_backup_1(struct mapping file);

/* Adds nothing unless the file is whole and sound. */
enum result backup_1_read(const char *path, struct mapping file, struct store *store);

/*
 * Both take in what lies beside a store that is being written, commit, remove the files, and begin
 * again. A file that cannot be read is set aside with a warning, and damage counts in the store's
 * `damaged_rows`.
 */
enum result import_backup(const struct limiter *limiter, struct store *store);
enum result import_journals(const struct limiter *limiter, struct store *store);

bool journals_lie_beside(const char *store_path);

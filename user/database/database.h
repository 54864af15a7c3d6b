/* An SQLite database of either schema: its file, its migration and its errors. */
#pragma once

#include <sqlite3.h>
#include <stdint.h>
#include <sys/types.h>

#include "host/files.h"
#include "util/error.h"

struct schema {
    const char *title;
    int application_id;
    const char *const *migrations; /* each from the version that is its index to the next */
    int version;
    mode_t mode; /* SQLite gives the same to its log and index */
    int busy_ms; /* how long to wait for another writer */
};

struct database {
    sqlite3 *handle;
    const struct schema *schema;
    char *path;
    int version; /* of its schema; 0 while it has no tables */
};

/*
 * Each begins a transaction. The second makes the folder and the file, and the third works on a
 * copy of a file's bytes, if it is given any. Those two migrate it.
 */
enum result database_begin_reading(const struct schema *schema, const char *path,
                                   struct database *database);
enum result database_begin_writing(const struct schema *schema, const char *path,
                                   struct database *database);
enum result database_begin_in_memory(const struct schema *schema, const char *name,
                                     const void *bytes, size_t size, struct database *database);

/* For CLEANUP. Takes back what was not committed. */
void database_close(struct database *database);

enum result database_execute(const struct database *database, const char *sql);
enum result database_prepare(const struct database *database, const char *sql,
                             sqlite3_stmt **statement);

/* Fails with the cause of the last error. */
enum result database_failure(const struct database *database);
bool database_is_corrupt(const struct database *database);

/* Makes the folders that a file in the state folder lacks. */
enum result create_folders_of(const char *path);

/* Or the same folder. False if either is missing. */
bool is_same_file(const char *a, const char *b);

/* "" for NULL. */
static inline const char *column_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column) ?: "";
}

static inline uint64_t column_number(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column);
}

static inline void statement_free(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

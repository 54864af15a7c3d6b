/* The usage database: its file, its schema version and its errors. */
#pragma once

#include <sqlite3.h>
#include <stdint.h>

#include "util/error.h"

#define DATABASE_NAME "usage.db"

enum {
    SCHEMA_WITH_UNITS_AND_CREDITS = 2
};

struct database {
    sqlite3 *handle;
    char *path;
    int version; /* of its schema; 0 while it has no tables */
};

/* Both begin a transaction. The second makes the folder and the file, and migrates it. */
enum result database_begin_reading(const char *state_dir, struct database *database);
enum result database_begin_writing(const char *state_dir, struct database *database);

/* For CLEANUP. Takes back what was not committed. */
void database_close(struct database *database);

enum result database_execute(const struct database *database, const char *sql);
enum result database_prepare(const struct database *database, const char *sql,
                             sqlite3_stmt **statement);

/* Fails with the cause of the last error. */
enum result database_failure(const struct database *database);

/* Makes the folders that a file in the state folder lacks. */
enum result create_folders_of(const char *path);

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

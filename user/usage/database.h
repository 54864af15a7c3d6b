/* The usage database: its file, its schema version and its errors. */
#pragma once

#include <sqlite3.h>

#include "util/error.h"

#define DATABASE_NAME "usage.db"

struct database {
    sqlite3 *handle;
    char *path;
    bool empty; /* it has no tables yet */
};

/* Both begin a transaction. The second makes the folder, the file and the tables if need be. */
enum result database_begin_reading(const char *state_dir, struct database *database);
enum result database_begin_writing(const char *state_dir, struct database *database);

/* For CLEANUP. Takes back what was not committed. */
void database_close(struct database *database);

enum result database_execute(const struct database *database, const char *sql);
enum result database_prepare(const struct database *database, const char *sql,
                             sqlite3_stmt **statement);

/* Fails with the cause of the last error. */
enum result database_failure(const struct database *database);

static inline void statement_free(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

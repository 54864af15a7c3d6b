#include "usage/batch.h"

#include "usage/database.h"
#include "util/memory.h"

static enum result claim_number(const struct database *database, const struct batch *batch,
                                bool *is_new)
{
    CLEANUP(statement_free) sqlite3_stmt *claim = NULL;

    TRY(database_prepare(database,
                         "INSERT INTO writers VALUES (?1, ?2)"
                         " ON CONFLICT DO UPDATE SET batch = ?2 WHERE batch < ?2",
                         &claim));
    sqlite3_bind_blob(claim, 1, batch->writer, sizeof(batch->writer), SQLITE_STATIC);
    sqlite3_bind_int64(claim, 2, batch->number);
    if (sqlite3_step(claim) != SQLITE_DONE)
        return database_failure(database);
    *is_new = sqlite3_changes(database->handle) > 0;
    return RESULT_OK;
}

static enum result add_rows(const struct database *database, const struct batch *batch)
{
    CLEANUP(statement_free) sqlite3_stmt *add = NULL;
    /* In the table's own order, each of its pages is read and written once. */
    AUTO_FREE uint32_t *order = tally_order(&batch->tally);

    TRY(database_prepare(database,
                         "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT"
                         " DO UPDATE SET admitted = admitted + ?6, refused = refused + ?7,"
                         " surcharge = surcharge + ?8",
                         &add));
    sqlite3_bind_text(add, 2, batch->host, -1, SQLITE_STATIC);
    for (size_t i = 0; i < batch->tally.count; i++) {
        const struct tally_row *row = &batch->tally.rows[order[i]];

        sqlite3_bind_int64(add, 1, (int64_t)(row->key.hour_utc_ms / 1000));
        sqlite3_bind_text(add, 3, row->key.customer, -1, SQLITE_STATIC);
        sqlite3_bind_text(add, 4, row->key.tier, -1, SQLITE_STATIC);
        sqlite3_bind_text(add, 5, row->key.rule, -1, SQLITE_STATIC);
        sqlite3_bind_int64(add, 6, (int64_t)row->counts.admitted);
        sqlite3_bind_int64(add, 7, (int64_t)row->counts.refused);
        sqlite3_bind_int64(add, 8, row->counts.surcharge);
        if (sqlite3_step(add) != SQLITE_DONE)
            return database_failure(database);
        sqlite3_reset(add);
    }
    return RESULT_OK;
}

/* The file is opened for each batch, so that it may be moved away or restored in between. */
enum result batch_store(const struct batch *batch, const char *state_dir)
{
    CLEANUP(database_close) struct database database = {0};
    bool is_new = false;

    TRY(usage_begin_writing(state_dir, &database));
    TRY(claim_number(&database, batch, &is_new));
    if (is_new)
        TRY(add_rows(&database, batch));
    return database_execute(&database, "COMMIT");
}

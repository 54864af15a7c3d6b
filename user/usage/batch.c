#include "usage/batch.h"

#include <string.h>

#include "util/memory.h"

static enum result run(const struct database *database, sqlite3_stmt *statement)
{
    if (sqlite3_step(statement) != SQLITE_DONE)
        return database_failure(database);
    sqlite3_reset(statement);
    return RESULT_OK;
}

/* The first parameter is the batch's writer. */
static enum result prepare_for(const struct database *database, const struct batch *batch,
                               const char *sql, sqlite3_stmt **statement)
{
    TRY(database_prepare(database, sql, statement));
    sqlite3_bind_blob(*statement, 1, batch->writer, sizeof(batch->writer), SQLITE_STATIC);
    return RESULT_OK;
}

static enum result claim_number(const struct database *database, const struct batch *batch,
                                bool *is_new)
{
    CLEANUP(statement_free) sqlite3_stmt *claim = NULL;

    TRY(prepare_for(database, batch,
                    "INSERT INTO writers VALUES (?1, ?2, ?3)"
                    " ON CONFLICT DO UPDATE SET batch = ?2 WHERE batch < ?2",
                    &claim));
    sqlite3_bind_int64(claim, 2, batch->number);
    sqlite3_bind_text(claim, 3, batch->host, -1, SQLITE_STATIC);
    TRY(run(database, claim));
    *is_new = sqlite3_changes(database->handle) > 0;
    return RESULT_OK;
}

static enum result prepare_adding(const struct database *database, sqlite3_stmt **add)
{
    return database_prepare(database,
                            "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT"
                            " DO UPDATE SET admitted = admitted + ?6, refused = refused + ?7,"
                            " surcharge = surcharge + ?8",
                            add);
}

static enum result add_row(const struct database *database, sqlite3_stmt *add, const char *host,
                           const struct tally_row *row)
{
    const struct tally_key key = tally_row_key(row);

    sqlite3_bind_int64(add, 1, (int64_t)(key.utc_ms / 1000));
    sqlite3_bind_text(add, 2, host, -1, SQLITE_STATIC);
    sqlite3_bind_text(add, 3, key.customer, -1, SQLITE_STATIC);
    sqlite3_bind_text(add, 4, key.tier, -1, SQLITE_STATIC);
    sqlite3_bind_text(add, 5, key.rule, -1, SQLITE_STATIC);
    sqlite3_bind_int64(add, 6, (int64_t)row->counts.admitted);
    sqlite3_bind_int64(add, 7, (int64_t)row->counts.refused);
    sqlite3_bind_int64(add, 8, row->counts.surcharge);
    return run(database, add);
}

static enum result add_rows(const struct database *database, const struct batch *batch)
{
    CLEANUP(statement_free) sqlite3_stmt *add = NULL;
    CLEANUP(statement_free) sqlite3_stmt *drop = NULL;
    /* In the table's own order, each of its pages is read and written once. */
    AUTO_FREE const struct tally_row **order = tally_order(&batch->tally);

    TRY(prepare_for(database, batch, "DELETE FROM drafts WHERE writer = ?", &drop));
    TRY(run(database, drop));
    TRY(prepare_adding(database, &add));
    for (size_t i = 0; i < batch->tally.count; i++)
        TRY(add_row(database, add, batch->host, order[i]));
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

enum result batch_store_draft(const struct batch *batch, const char *state_dir, page_source next,
                              void *state)
{
    CLEANUP(database_close) struct database database = {0};
    CLEANUP(statement_free) sqlite3_stmt *put = NULL;
    struct tally_page page;

    TRY(usage_begin_writing(state_dir, &database));
    TRY(claim_number(&database, batch, &(bool){false}));
    TRY(prepare_for(&database, batch,
                    "INSERT INTO drafts VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET rows = ?3",
                    &put));
    for (size_t number = 0; next(state, &page, &number); number++) {
        sqlite3_bind_int64(put, 2, (int64_t)number);
        sqlite3_bind_blob(put, 3, page.bytes, (int)page.size, SQLITE_STATIC);
        TRY(run(&database, put));
    }
    return database_execute(&database, "COMMIT");
}

enum result drafts_copy(const struct database *from,
                        bool (*is_wanted)(struct tally_key key, const void *state),
                        const void *state, const struct database *to)
{
    CLEANUP(statement_free) sqlite3_stmt *pages = NULL;
    CLEANUP(statement_free) sqlite3_stmt *add = NULL;
    int step;

    TRY(database_prepare(from, "SELECT host, rows FROM drafts JOIN writers ON id = writer",
                         &pages));
    TRY(prepare_adding(to, &add));
    while ((step = sqlite3_step(pages)) == SQLITE_ROW) {
        struct tally_page page = {.size = xl_min(sqlite3_column_bytes(pages, 1), TALLY_PAGE_SIZE)};
        size_t offset = 0;

        memcpy(page.bytes, sqlite3_column_blob(pages, 1) ?: "", page.size);
        for (const struct tally_row *row; (row = tally_page_next(&page, &offset));)
            if (is_wanted(tally_row_key(row), state))
                TRY(add_row(to, add, column_text(pages, 0), row));
        if (offset != (size_t)sqlite3_column_bytes(pages, 1))
            return FAIL("%s is damaged; restore it from a backup", from->path);
    }
    return step == SQLITE_DONE ? RESULT_OK : database_failure(from);
}

#include "usage/credits.h"

#include <endian.h>
#include <limits.h>
#include <string.h>

#include "util/memory.h"

enum result credit_store(const char *state_dir, const struct stored_credit *credit)
{
    CLEANUP(database_close) struct database database = {0};
    CLEANUP(statement_free) sqlite3_stmt *add = NULL;
    const uint64_t subject[] = {htobe64(credit->subject.high), htobe64(credit->subject.low)};
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host));
    TRY(usage_begin_writing(state_dir, &database));
    TRY(database_prepare(
        &database, "INSERT INTO credits VALUES (random() | 1, ?, ?, ?, ?, ?, ?, ?, ?, ?)", &add));
    sqlite3_bind_int64(add, 1, (int64_t)credit->utc_ms);
    sqlite3_bind_text(add, 2, host, -1, SQLITE_STATIC);
    sqlite3_bind_text(add, 3, credit->customer, -1, SQLITE_STATIC);
    sqlite3_bind_text(add, 4, credit->rule, -1, SQLITE_STATIC);
    sqlite3_bind_int64(add, 5, (int64_t)credit->amount);
    sqlite3_bind_int64(add, 6, (int64_t)credit->end_utc_ms);
    sqlite3_bind_int64(add, 7, (int64_t)credit->total);
    sqlite3_bind_int64(add, 8, credit->period_ms);
    sqlite3_bind_blob(add, 9, subject, sizeof(subject), SQLITE_STATIC);
    if (sqlite3_step(add) != SQLITE_DONE)
        return database_failure(&database);
    return database_execute(&database, "COMMIT");
}

static struct stored_credit credit_in(sqlite3_stmt *row)
{
    uint64_t subject[2];

    memcpy(subject, sqlite3_column_blob(row, 8), sizeof(subject));
    return (struct stored_credit){
        .id = column_number(row, 0),
        .utc_ms = column_number(row, 1),
        .customer = column_text(row, 2),
        .rule = column_text(row, 3),
        .amount = column_number(row, 4),
        .end_utc_ms = column_number(row, 5),
        .total = column_number(row, 6),
        .period_ms = (uint32_t)column_number(row, 7),
        .subject = {.high = be64toh(subject[0]), .low = be64toh(subject[1])},
    };
}

enum result credits_visit(const char *state_dir, uint64_t now_utc_ms, credit_visitor visit,
                          void *state)
{
    CLEANUP(database_close) struct database database = {0};
    CLEANUP(statement_free) sqlite3_stmt *query = NULL;
    int step;

    TRY(usage_begin_reading(state_dir, &database));
    if (database.version < SCHEMA_WITH_UNITS_AND_CREDITS)
        return RESULT_OK;
    TRY(database_prepare(&database,
                         "SELECT id, time_ms, customer, rule, amount, end_ms, total, period_ms,"
                         " subject FROM credits WHERE end_ms > ? AND typeof(subject) = 'blob'"
                         " AND length(subject) = 16 ORDER BY time_ms",
                         &query));
    sqlite3_bind_int64(query, 1, (int64_t)now_utc_ms);
    while ((step = sqlite3_step(query)) == SQLITE_ROW) {
        const struct stored_credit credit = credit_in(query);

        visit(&credit, state);
    }
    return step == SQLITE_DONE ? RESULT_OK : database_failure(&database);
}

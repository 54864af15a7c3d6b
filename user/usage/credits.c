#include "usage/credits.h"

#include <endian.h>
#include <limits.h>
#include <string.h>

#include "policy/model/keys.h"
#include "util/memory.h"

uint64_t reference_id(const char *reference)
{
    return (key_digest(reference, strlen(reference)).high & ~1ULL) | 2;
}

enum result credit_store(const char *state_dir, const struct stored_credit *credit)
{
    CLEANUP(database_close) struct database database = {0};
    CLEANUP(statement_free) sqlite3_stmt *add = NULL;
    const uint64_t subject[] = {htobe64(credit->subject.high), htobe64(credit->subject.low)};
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host));
    TRY(usage_begin_writing(state_dir, &database));
    TRY(database_prepare(&database,
                         "INSERT INTO credits VALUES (coalesce(?12, random() | 1), ?1, ?2, ?3, ?4, "
                         "?5, ?6, ?7, ?8, ?9, ?10, ?11)",
                         &add));
    sqlite3_bind_int64(add, 1, (int64_t)credit->utc_ms);
    sqlite3_bind_text(add, 2, host, -1, SQLITE_STATIC);
    sqlite3_bind_text(add, 3, credit->customer, -1, SQLITE_STATIC);
    sqlite3_bind_text(add, 4, credit->rule, -1, SQLITE_STATIC);
    sqlite3_bind_int64(add, 5, (int64_t)credit->amount);
    sqlite3_bind_int64(add, 6, (int64_t)credit->end_utc_ms);
    sqlite3_bind_int64(add, 7, (int64_t)credit->total);
    sqlite3_bind_int64(add, 8, credit->period_ms);
    sqlite3_bind_blob(add, 9, subject, sizeof(subject), SQLITE_STATIC);
    sqlite3_bind_text(add, 10, credit->budget, -1, SQLITE_STATIC);
    sqlite3_bind_text(add, 11, credit->reference, -1, SQLITE_STATIC);
    if (credit->reference)
        sqlite3_bind_int64(add, 12, (int64_t)reference_id(credit->reference));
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
        .budget = column_text(row, 9),
        .amount = column_number(row, 4),
        .end_utc_ms = column_number(row, 5),
        .total = column_number(row, 6),
        .period_ms = (uint32_t)column_number(row, 7),
        .subject = {.high = be64toh(subject[0]), .low = be64toh(subject[1])},
    };
}

/* `condition` has one parameter. */
static enum result visit_where(const char *state_dir, const char *condition, uint64_t parameter,
                               credit_visitor visit, void *state)
{
    CLEANUP(database_close) struct database database = {0};
    CLEANUP(statement_free) sqlite3_stmt *query = NULL;
    int step;

    TRY(usage_begin_reading(state_dir, &database));
    if (database.version < SCHEMA_WITH_UNITS_AND_CREDITS)
        return RESULT_OK;

    AUTO_FREE char *sql = format_text(
        "SELECT id, time_ms, customer, rule, amount, end_ms, total, period_ms, subject, %s"
        " FROM credits WHERE %s AND typeof(subject) = 'blob' AND length(subject) = 16"
        " ORDER BY time_ms",
        database.version < SCHEMA_WITH_BUDGETS ? "rule" : "coalesce(budget, rule)", condition);

    TRY(database_prepare(&database, sql, &query));
    sqlite3_bind_int64(query, 1, (int64_t)parameter);
    while ((step = sqlite3_step(query)) == SQLITE_ROW) {
        const struct stored_credit credit = credit_in(query);

        visit(&credit, state);
    }
    return step == SQLITE_DONE ? RESULT_OK : database_failure(&database);
}

enum result credits_visit(const char *state_dir, uint64_t now_utc_ms, credit_visitor visit,
                          void *state)
{
    return visit_where(state_dir, "end_ms > ?", now_utc_ms, visit, state);
}

enum result credit_find(const char *state_dir, const char *reference, credit_visitor visit,
                        void *state)
{
    return visit_where(state_dir, "id = ?", reference_id(reference), visit, state);
}

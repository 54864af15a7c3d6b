#include "usage/records.h"

static const char hourly[] = "SELECT hour, host, customer, tier, rule, admitted, refused FROM usage"
                             " WHERE hour >= ? AND hour < ? ORDER BY 1, 2, 3, 4, 5";

static const char summed[] = "SELECT 0, '', customer, tier, rule, sum(admitted), sum(refused)"
                             " FROM usage WHERE hour >= ? AND hour < ?"
                             " GROUP BY 3, 4, 5 ORDER BY 3, 4, 5";

enum result records_open(const char *state_dir, struct selection selection, struct records *records)
{
    TRY(database_begin_reading(state_dir, &records->database));
    if (records->database.empty)
        return RESULT_OK;
    TRY(database_prepare(&records->database, selection.summed ? summed : hourly, &records->query));
    sqlite3_bind_int64(records->query, 1, (int64_t)(selection.since_utc_ms / 1000));
    sqlite3_bind_int64(records->query, 2, (int64_t)(selection.until_utc_ms / 1000));
    return RESULT_OK;
}

static const char *column_text(sqlite3_stmt *query, int column)
{
    const char *text = (const char *)sqlite3_column_text(query, column);

    return text ? text : "";
}

bool records_next(struct records *records, struct record *record)
{
    sqlite3_stmt *query = records->query;
    const int step = query ? sqlite3_step(query) : SQLITE_DONE;

    if (step != SQLITE_ROW) {
        records->result = step == SQLITE_DONE ? RESULT_OK : database_failure(&records->database);
        return false;
    }
    *record = (struct record){.hour_utc_ms = (uint64_t)sqlite3_column_int64(query, 0) * 1000,
                              .host = column_text(query, 1),
                              .customer = column_text(query, 2),
                              .tier = column_text(query, 3),
                              .rule = column_text(query, 4),
                              .admitted = (uint64_t)sqlite3_column_int64(query, 5),
                              .refused = (uint64_t)sqlite3_column_int64(query, 6)};
    return true;
}

void records_close(struct records *records)
{
    sqlite3_finalize(records->query);
    database_close(&records->database);
}

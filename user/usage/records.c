/* Each database sorts and sums its own rows, and they are merged here. */
#include "usage/records.h"

#include <search.h>
#include <string.h>

#include "usage/batch.h"
#include "util/memory.h"

#define OF_CUSTOMER    "(?3 IS NULL OR customer = ?3)"
#define IN_SELECTION   " FROM usage WHERE hour >= ?1 AND hour < ?2 AND " OF_CUSTOMER
#define START_OF(unit) "unixepoch(hour, 'unixepoch', 'start of " unit "') * 1000, ''"

struct usage_source {
    struct database database;
    sqlite3_stmt *query; /* NULL once it has no more rows */
    struct usage_record row;
    bool is_taken; /* its row has been handed out */
};

static char *query_text(const struct database *database, enum listing listing)
{
    static const char *const times_and_hosts[] = {
        [LIST_HOURS] = "hour * 1000, ''",
        [LIST_DAYS] = START_OF("day"),
        [LIST_MONTHS] = START_OF("month"),
        [LIST_SUMS] = "0, ''",
    };
    /* A reader may not migrate the file. */
    const char *units = database->version < SCHEMA_WITH_UNITS_AND_CREDITS ? "admitted" : "units";

    if (listing == LIST_CREDITS)
        return format_text("SELECT time_ms, host, customer, '', rule, 0, 0, amount, end_ms, %s"
                           " FROM credits WHERE time_ms / 1000 >= ?1 AND time_ms / 1000 < ?2"
                           " AND " OF_CUSTOMER " ORDER BY 1, 2, 3, 5",
                           database->version < SCHEMA_WITH_BUDGETS ? "''" : "reference");
    if (listing == LIST_HOURS_OF_HOSTS)
        return format_text("SELECT hour * 1000, host, customer, tier, rule, admitted, refused, %s, "
                           "0, ''" IN_SELECTION " ORDER BY hour, 2, 3, 4, 5",
                           units);
    return format_text(
        "SELECT %s, customer, tier, rule, sum(admitted), sum(refused), sum(%s), 0, ''" IN_SELECTION
        " GROUP BY 1, 3, 4, 5 ORDER BY 1, 3, 4, 5",
        times_and_hosts[listing], units);
}

static enum result start_query(struct usage_source *source, struct usage_selection selection,
                               enum listing listing)
{
    AUTO_FREE char *text = query_text(&source->database, listing);

    sqlite3_finalize(source->query);
    source->query = NULL;
    source->is_taken = true;
    if (source->database.version < (listing == LIST_CREDITS ? SCHEMA_WITH_UNITS_AND_CREDITS : 1))
        return RESULT_OK;
    TRY(database_prepare(&source->database, text, &source->query));
    sqlite3_bind_int64(source->query, 1, (int64_t)(selection.since_utc_ms / 1000));
    sqlite3_bind_int64(source->query, 2, (int64_t)(selection.until_utc_ms / 1000));
    sqlite3_bind_text(source->query, 3, selection.customer, -1, SQLITE_STATIC);
    return RESULT_OK;
}

static enum result read_row(struct usage_source *source)
{
    sqlite3_stmt *query = source->query;
    const int step = query ? sqlite3_step(query) : SQLITE_DONE;

    source->is_taken = false;
    if (step == SQLITE_ROW) {
        source->row = (struct usage_record){column_number(query, 0), column_text(query, 1),
                                            column_text(query, 2),   column_text(query, 3),
                                            column_text(query, 4),   column_number(query, 5),
                                            column_number(query, 6), sqlite3_column_int64(query, 7),
                                            column_number(query, 8), column_text(query, 9)};
        return RESULT_OK;
    }
    if (step != SQLITE_DONE)
        return database_failure(&source->database);
    sqlite3_finalize(query);
    source->query = NULL;
    return RESULT_OK;
}

static int compare_rows(const struct usage_record *a, const struct usage_record *b)
{
    if (a->utc_ms != b->utc_ms)
        return a->utc_ms < b->utc_ms ? -1 : 1;
    return strcmp(a->host, b->host) ?: strcmp(a->customer, b->customer) ?: strcmp(a->tier, b->tier) ?: strcmp(a->rule, b->rule);
}

struct kinship {
    bool shares_writer;
    bool has_own_batch;
};

/* Of `a` to `b`. */
static enum result find_kinship(const struct database *a, const struct database *b,
                                struct kinship *kinship)
{
    CLEANUP(statement_free) sqlite3_stmt *writers = NULL;
    CLEANUP(statement_free) sqlite3_stmt *lookup = NULL;

    TRY(database_prepare(a, "SELECT id, batch FROM writers", &writers));
    TRY(database_prepare(b, "SELECT batch FROM writers WHERE id = ?", &lookup));
    while (sqlite3_step(writers) == SQLITE_ROW) {
        sqlite3_bind_value(lookup, 1, sqlite3_column_value(writers, 0));

        const bool is_shared = sqlite3_step(lookup) == SQLITE_ROW;

        kinship->shares_writer |= is_shared;
        kinship->has_own_batch |=
            !is_shared || column_number(lookup, 0) < column_number(writers, 1);
        sqlite3_reset(lookup);
    }
    return RESULT_OK;
}

/* Servers that were cloned from one image share only rows from before then, and each has more. */
static enum result refuse_copy(const struct usage_source *a, const struct usage_source *b)
{
    struct kinship of_a = {0}, of_b = {0};

    if (!a->database.version || !b->database.version)
        return RESULT_OK;
    TRY(find_kinship(&a->database, &b->database, &of_a));
    TRY(find_kinship(&b->database, &a->database, &of_b));

    const bool is_copy =
        of_a.shares_writer && (!of_a.has_own_batch || !of_b.has_own_batch ||
                               (a->query && b->query && !compare_rows(&a->row, &b->row)));

    if (is_copy)
        return BAD_INPUT("%s and %s hold the same records, which would be billed twice; give one "
                         "--state-dir for each server",
                         a->database.path, b->database.path);
    return RESULT_OK;
}

static bool is_selected(struct tally_key key, const void *state)
{
    const struct usage_selection *selection = state;

    return key.utc_ms >= selection->since_utc_ms && key.utc_ms < selection->until_utc_ms &&
           (!selection->customer || !strcmp(key.customer, selection->customer));
}

/* Those of the last source, as one more. */
static enum result add_drafts(struct usage_records *records)
{
    APPEND(records->sources, records->count, (struct usage_source){0});

    struct usage_source *drafts = &records->sources[records->count - 1];

    TRY(usage_begin_in_memory(drafts[-1].database.path, &drafts->database));
    return drafts_copy(&drafts[-1].database, is_selected, &records->selection, &drafts->database);
}

enum result records_add_folder(struct usage_records *records, const char *state_dir)
{
    APPEND(records->sources, records->count, (struct usage_source){0});

    struct usage_source *added = &records->sources[records->count - 1];

    TRY(usage_begin_reading(state_dir, &added->database));
    TRY(start_query(added, records->selection, LIST_HOURS_OF_HOSTS));
    TRY(read_row(added));
    for (const struct usage_source *other = records->sources; other < added; other++)
        TRY(refuse_copy(other, added));
    return added->database.version >= SCHEMA_WITH_BUDGETS ? add_drafts(records) : RESULT_OK;
}

void records_list(struct usage_records *records, enum listing listing)
{
    records->listing = listing;
    tdestroy(records->references, free);
    records->references = NULL;
    for (size_t i = 0; i < records->count && records->result == RESULT_OK; i++)
        records->result = start_query(&records->sources[i], records->selection, listing);
}

static bool take_next(struct usage_records *records, struct usage_record *record)
{
    struct usage_source *const end = records->sources + records->count;
    struct usage_source *first = NULL;

    for (struct usage_source *each = records->sources; each < end; each++) {
        if (each->is_taken && records->result == RESULT_OK)
            records->result = read_row(each);
        if (records->result != RESULT_OK)
            return false;
        if (each->query && (!first || compare_rows(&each->row, &first->row) < 0))
            first = each;
    }
    if (!first)
        return false;
    *record = first->row;
    first->is_taken = true;
    for (struct usage_source *each = first + 1; each < end; each++) {
        if (records->listing == LIST_CREDITS || !each->query || compare_rows(&each->row, record))
            continue;
        record->admitted += each->row.admitted;
        record->refused += each->row.refused;
        record->units += each->row.units;
        each->is_taken = true;
    }
    return true;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* A retry that came to a second server before that had heard of the first is stored on both. */
bool records_next(struct usage_records *records, struct usage_record *record)
{
    while (take_next(records, record)) {
        if (!*record->reference)
            return true;
        if (tfind(record->reference, &records->references, compare_texts))
            continue;
        allocated(
            tsearch(format_text("%s", record->reference), &records->references, compare_texts));
        return true;
    }
    return false;
}

void records_close(struct usage_records *records)
{
    tdestroy(records->references, free);
    for (size_t i = 0; i < records->count; i++) {
        sqlite3_finalize(records->sources[i].query);
        database_close(&records->sources[i].database);
    }
    free(records->sources);
}

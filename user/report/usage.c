#include "report/usage.h"

#include <inttypes.h>
#include <string.h>

#include "report/figures.h"
#include "report/json.h"
#include "report/table.h"
#include "util/memory.h"
#include "util/text.h"

enum {
    FIELD_SIZE = 256
};

static const char *or_dash(const char *name)
{
    return *name ? name : "-";
}

static void add_customer(struct table *table, const char *customer)
{
    const bool marked = *customer == '\'' || strcmp(customer, NO_KEY) == 0;

    table_cell(table, "%s%s", marked ? "'" : "", *customer ? customer : NO_KEY);
}

static size_t fill_usage(struct table *table, struct usage_records *records, enum listing listing)
{
    static const struct {
        const char *title;
        int width; /* of its part of a time */
    } periods[] = {
        [LIST_HOURS] = {"HOUR", sizeof("2026-01-31T12:00") - 1},
        [LIST_DAYS] = {"DAY", sizeof("2026-01-31") - 1},
        [LIST_MONTHS] = {"MONTH", sizeof("2026-01") - 1},
        [LIST_SUMS] = {0},
    };
    const int width = periods[listing].width;
    size_t rows = 0;

    table->alignment = width ? "llllrrr" : "lllrrr";
    if (width)
        table_row(table, periods[listing].title);
    table_row(table, "CUSTOMER\tTIER\tRULE\tADMITTED\tREFUSED\tUNITS");
    records_list(records, listing);
    for (struct usage_record record; records_next(records, &record); rows++) {
        if (width)
            table_cell(table, "%.*s", width, utc_text(record.utc_ms).text);
        add_customer(table, record.customer);
        table_cell(table, "%s", or_dash(record.tier));
        table_cell(table, "%s", or_dash(record.rule));
        table_cell(table, "%s", count_text(record.admitted).text);
        table_cell(table, "%s", count_text(record.refused).text);
        table_cell(table, "%s%s", record.units < 0 ? "-" : "",
                   count_text(imaxabs(record.units)).text);
    }
    return rows;
}

static size_t fill_credits(struct table *table, struct usage_records *records)
{
    size_t rows = 0;

    table->alignment = "lllrl";
    table_row(table, "CREDITED\tCUSTOMER\tRULE\tUNITS\tUNTIL");
    records_list(records, LIST_CREDITS);
    for (struct usage_record credit; records_next(records, &credit); rows++) {
        table_cell(table, "%s", utc_text(credit.utc_ms).text);
        add_customer(table, credit.customer);
        table_cell(table, "%s", credit.rule);
        table_cell(table, "%s", count_text(credit.units).text);
        table_cell(table, "%s", utc_text(credit.end_utc_ms).text);
    }
    return rows;
}

void usage_print_table(struct usage_records *records, enum listing listing)
{
    CLEANUP(table_free) struct table usage = {0};
    CLEANUP(table_free) struct table credits = {0};
    const bool has_usage = listing != LIST_CREDITS && fill_usage(&usage, records, listing);
    const bool has_credits = fill_credits(&credits, records);

    if (records->result != RESULT_OK)
        return;
    if (has_usage)
        table_print(&usage, stdout);
    if (has_usage && has_credits)
        putchar('\n');
    if (has_credits)
        table_print(&credits, stdout);
    if (!has_usage && !has_credits)
        puts(listing == LIST_CREDITS ? "no credits" : "no usage");
}

/* A spreadsheet runs what starts a formula. The mark itself is marked too, so that two texts never
 * come out alike. */
static bool needs_mark(const char *cell)
{
    static const char *const starts[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠", "'"};

    cell += strspn(cell, " \"");
    for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
        if (strncmp(cell, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

/* Where semicolons separate cells, one starts a cell even inside these quotes. */
static void print_field(const char *text)
{
    char field[FIELD_SIZE];

    text_copy_printable(field, sizeof(field), text);

    const char *quote = strpbrk(field, ",;\"") ? "\"" : "";

    printf(",%s%s", quote, needs_mark(field) || strcmp(field, NO_KEY) == 0 ? "'" : "");
    for (const char *at = field; *at; at++) {
        putchar(*at);
        if (*at == '"')
            putchar('"');
        if (*at == ';' && needs_mark(at + 1))
            putchar('\'');
    }
    fputs(quote, stdout);
}

void usage_print_csv(struct usage_records *records, enum listing listing)
{
    const bool of_credits = listing == LIST_CREDITS;

    puts(of_credits ? "time_utc,host,customer,rule,until_utc,units"
                    : "hour_utc,host,customer,tier,rule,admitted,refused,units");
    records_list(records, listing);
    for (struct usage_record record; records_next(records, &record);) {
        fputs(utc_text(record.utc_ms).text, stdout);
        print_field(record.host);
        if (*record.customer)
            print_field(record.customer);
        else
            fputs("," NO_KEY, stdout);
        if (!of_credits)
            print_field(record.tier);
        print_field(record.rule);
        if (of_credits)
            printf(",%s", utc_text(record.end_utc_ms).text);
        else
            printf(",%" PRIu64 ",%" PRIu64, record.admitted, record.refused);
        printf(",%" PRId64 "\n", record.units);
    }
}

static json_t *text_or_null(const char *text)
{
    return *text ? json_text(text) : json_null();
}

static json_t *json_of_usage(const struct usage_record *record)
{
    return json_pack("{ss so so so so sI sI sI}", "hour_utc", utc_text(record->utc_ms).text, "host",
                     text_or_null(record->host), "customer", text_or_null(record->customer), "tier",
                     text_or_null(record->tier), "rule", text_or_null(record->rule), "admitted",
                     (json_int_t)record->admitted, "refused", (json_int_t)record->refused, "units",
                     (json_int_t)record->units);
}

static json_t *json_of_credit(const struct usage_record *credit)
{
    return json_pack("{ss so so so ss sI so}", "time_utc", utc_text(credit->utc_ms).text, "host",
                     json_text(credit->host), "customer", json_text(credit->customer), "rule",
                     json_text(credit->rule), "until_utc", utc_text(credit->end_utc_ms).text,
                     "units", (json_int_t)credit->units, "id", text_or_null(credit->reference));
}

/* Row by row, as a month may hold millions. */
static void print_array(struct usage_records *records, enum listing listing)
{
    const char *separator = "";

    printf("\"%s\": [", listing == LIST_CREDITS ? "credits" : "usage");
    records_list(records, listing);
    for (struct usage_record record; records_next(records, &record); separator = ",") {
        json_t *row = listing == LIST_CREDITS ? json_of_credit(&record) : json_of_usage(&record);

        printf("%s\n  ", separator);
        json_dumpf(row, stdout, 0);
        json_decref(row);
    }
    fputs(*separator ? "\n]" : "]", stdout);
}

/* After a failure the document stays open, so that no program takes it for whole. */
void usage_print_json(struct usage_records *records, enum listing listing)
{
    putchar('{');
    if (listing != LIST_CREDITS) {
        print_array(records, listing);
        fputs(", ", stdout);
    }
    print_array(records, LIST_CREDITS);
    if (records->result == RESULT_OK)
        puts("}");
}

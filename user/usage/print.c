#include "usage/print.h"

#include <inttypes.h>
#include <string.h>

#include "report/figures.h"
#include "report/json.h"
#include "report/table.h"
#include "util/memory.h"
#include "util/text.h"

#define NO_KEY "(no key)"

enum {
    FIELD_SIZE = 256
};

static const char *or_dash(const char *name)
{
    return *name ? name : "-";
}

void usage_print_table(struct records *summed)
{
    CLEANUP(table_free) struct table table = {.alignment = "lllrr"};
    struct record record;
    bool any = false;

    table_row(&table, "CUSTOMER\tTIER\tRULE\tADMITTED\tREFUSED");
    for (; records_next(summed, &record); any = true) {
        const bool marked = *record.customer == '\'' || strcmp(record.customer, NO_KEY) == 0;

        table_cell(&table, "%s%s", marked ? "'" : "", *record.customer ? record.customer : NO_KEY);
        table_cell(&table, "%s", or_dash(record.tier));
        table_cell(&table, "%s", or_dash(record.rule));
        table_cell(&table, "%s", count_text(record.admitted).text);
        table_cell(&table, "%s", count_text(record.refused).text);
    }
    if (summed->result != RESULT_OK)
        return;
    if (any)
        table_print(&table, stdout);
    else
        puts("no usage");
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

void usage_print_csv(struct records *hourly)
{
    puts("hour_utc,host,customer,tier,rule,admitted,refused");
    for (struct record record; records_next(hourly, &record);) {
        fputs(utc_text(record.hour_utc_ms).text, stdout);
        print_field(record.host);
        if (*record.customer)
            print_field(record.customer);
        else
            fputs("," NO_KEY, stdout);
        print_field(record.tier);
        print_field(record.rule);
        printf(",%" PRIu64 ",%" PRIu64 "\n", record.admitted, record.refused);
    }
}

static json_t *text_or_null(const char *text)
{
    return *text ? json_text(text) : json_null();
}

/* Row by row, as a month may hold millions. After a failure the document stays open, so that no
 * program takes it for whole. */
void usage_print_json(struct records *hourly)
{
    const char *separator = "";

    fputs("{\"usage\": [", stdout);
    for (struct record record; records_next(hourly, &record); separator = ",") {
        json_t *row = json_pack(
            "{ss so so so so sI sI}", "hour_utc", utc_text(record.hour_utc_ms).text, "host",
            json_text(record.host), "customer", text_or_null(record.customer), "tier",
            text_or_null(record.tier), "rule", text_or_null(record.rule), "admitted",
            (json_int_t)record.admitted, "refused", (json_int_t)record.refused);

        printf("%s\n  ", separator);
        json_dumpf(row, stdout, 0);
        json_decref(row);
    }
    if (hourly->result == RESULT_OK)
        puts(*separator ? "\n]}" : "]}");
}

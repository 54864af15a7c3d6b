#include "markdown.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool targets_need_heading;

void table_begin(const char *columns, unsigned text_columns)
{
    unsigned column = 0;

    printf("\n| %s |\n", columns);
    for (const char *at = columns; at; at = strchr(at + 1, '|'))
        fputs(column++ < text_columns ? "|---" : "|--:", stdout);
    row_end();
}

void cell(const char *format, ...)
{
    va_list arguments;

    fputs("| ", stdout);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar(' ');
}

void cell_number(double value, int decimals, const char *unit)
{
    if (isnan(value))
        cell("–");
    else
        cell("%.*f%s", decimals, value, unit);
}

void cell_summary(struct summary summary, int decimals, bool job_done)
{
    const char *note = job_done || !summary.count ? "" : " †";

    if (summary.count < 2)
        cell_number(summary.median, decimals, note);
    else
        cell("%.*f (%.*f–%.*f)%s", decimals, summary.median, decimals, summary.low, decimals,
             summary.high, note);
}

void row_end(void)
{
    puts("|");
}

void targets_begin(void)
{
    targets_need_heading = true;
}

void target_row(const char *what, struct target target, double measured, bool job_done)
{
    const bool within =
        target.bound == AT_LEAST ? measured >= target.value : measured <= target.value;

    if (isnan(measured))
        return;
    if (targets_need_heading)
        table_begin("Target | Bound | Measured | Result", 1);
    targets_need_heading = false;
    cell("%s", what);
    cell("%s %g%s", target.bound == AT_LEAST ? "≥" : "≤", target.value, target.unit);
    cell_number(measured, target.decimals, target.unit);
    cell("%s%s", within && job_done ? "met" : "**missed**", job_done ? "" : " †");
    row_end();
}

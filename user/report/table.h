/* Text in aligned columns. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "util/error.h"

struct table {
    const char *alignment; /* 'l' or 'r' for each column */
    char **cells;          /* row by row */
    size_t count;
};

/* Adds the next cell, with anything that a terminal would obey made harmless. */
void table_cell(struct table *table, const char *format, ...) PRINTF_LIKE(2);

/* Adds a row to a table of two columns: the label, then a cell as above. */
#define TABLE_LINE(table, label, ...)                                                              \
    (table_cell(table, "%s", label), table_cell(table, __VA_ARGS__))

/* Adds the cells of a row, which tabs separate. */
void table_row(struct table *table, const char *cells);

void table_print(const struct table *table, FILE *out);
void table_free(struct table *table);

/* In columns of a terminal. */
int width_of(const char *text);

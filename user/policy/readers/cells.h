/* The rows of a table, in CSV, TSV or the like, and the names of its columns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_COLUMNS = 256,
    BLANKS = ' ', /* as a delimiter, any run of them */
};

#define NO_COLUMN SIZE_MAX

struct cells {
    const char *items[MAX_COLUMNS];
    size_t count;  /* up to the last that is not empty */
    bool unclosed; /* the line ended within quotes */
};

/* The tab, bar, semicolon or comma that parts most fields of `line`, else BLANKS. */
char delimiter_of(const char *line);

/* Cuts up `line` in place. Cells lose their quotes and the blanks around them. */
void cells_split(char *line, char delimiter, struct cells *cells);

/* Cuts the blanks around `text`, in place. */
char *cell_trim(char *text);

/* "" past the end. */
const char *cell_at(const struct cells *cells, size_t column);

/* Ignores case and punctuation, so that "API key" is "api_key". */
bool heading_is(const char *heading, const char *name);

/* `names` ends with NULL. */
bool heading_among(const char *heading, const char *const names[]);

/* The column of that name in `header`, or of that number from 1, or NO_COLUMN. */
size_t column_find(const struct cells *header, const char *name);

/* Unquotes in place, with a doubled quote as one. Returns what follows, or NULL if unclosed. */
char *cell_unquote(char *text);

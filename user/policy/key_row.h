/* One line of a key file: its fields, and whether it is a heading rather than a key. */
#pragma once

#include <stdbool.h>

#include "util/error.h"

/* Both point into the line, and may be empty. */
struct key_row {
    const char *key;
    const char *label;
};

/*
 * Cuts up `line` in place. A comment or a blank row gives two empty fields. The label is the rest
 * of the line, or with a `delimiter` the second column.
 */
enum result key_row_split(char *line, char delimiter, struct key_row *row);

/* What parts the columns of a line that has three or more, else 0. */
char wide_table_delimiter(const char *line);

/* Like "api_key,label". Files joined with cat have these anywhere. */
bool key_row_is_header(struct key_row row);

enum title_odds {
    TITLE_UNLIKELY,
    TITLE_LIKELY,  /* "Exported on Monday", but also a key "Alpha" with a label */
    TITLE_CERTAIN, /* "Paid customers", "licence,name" */
};

/* Taken for a key, a title's first word would be one that anyone can guess. */
enum title_odds key_row_title_odds(struct key_row row);

/* Like "customer,key". Takes the line before it is cut up. */
bool header_puts_keys_later(const char *line);

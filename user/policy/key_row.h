/* One line of a key file: its fields, and whether it is a heading rather than a key. */
#pragma once

#include <stdbool.h>

#include "util/error.h"

/* Both point into the line, and may be empty. */
struct key_row {
    const char *key;
    const char *label;
};

/* Cuts up `line` in place. A comment or a blank row gives two empty fields. */
enum result key_row_split(char *line, struct key_row *row);

/* Like "api_key,label". Files joined with cat have these anywhere. */
bool key_row_is_header(struct key_row row);

/* Like "Paid customers". Only worth asking above the first key. */
bool key_row_is_title(struct key_row row);

/* Like "customer,key": a header that has the keys in a later column. */
bool key_row_puts_key_later(struct key_row row);

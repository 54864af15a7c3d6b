/* One key of a key file, with its label. */
#pragma once

#include "policy/policy.h"

/* All may be empty. */
struct key_row {
    const char *key;
    const char *label;
    const char *comment; /* what a '#' cut from the label */
};

/* Cuts up `line` in place: the key, then the rest of the line. */
enum result key_row_split(char *line, struct key_row *row);

/* Like "Total" or "GOLD PLAN". Taken for a key, it would be one that anyone can guess. */
bool key_row_is_title(struct key_row row);

/* Whether the label looks as a generated secret does, and more so than the key. */
bool key_row_looks_swapped(struct key_row row);

enum result key_row_add(struct key_list *list, struct key_row row);

/* The words after the path of a list or key file, which say what part of it to read. */
#pragma once

#include <stdint.h>

#include "policy/model/policy.h"
#include "policy/text/words.h"

enum {
    SELECTION_MAX_CONDITIONS = 4,
    SELECTION_MAX_NAMES = 256, /* columns, or values of a condition */
    KEY_DEFAULT_SHORTEST = 12,
    KEY_MAX_LENGTH = 4096,
};

/* `where NAME=A,B` */
struct condition {
    char *name;
    struct words values;
    bool seen[SELECTION_MAX_NAMES]; /* some row had this value */
};

/* `amount RULE=COLUMN` */
struct amount_column {
    char rule[XL_NAME_SIZE];
    char *column;
};

struct selection {
    struct words columns;
    char *label; /* key files only; NULL if not given */
    struct condition conditions[SELECTION_MAX_CONDITIONS];
    size_t condition_count;
    struct amount_column amounts[KEY_MAX_AMOUNTS];
    size_t amount_count;
    uint32_t shortest; /* the least length of a key; 0 if not given */
};

/* Takes `column` and `where`, and for a key file `label`, `amount` and `shortest`, as they come. */
enum result selection_parse(struct words *words, bool of_keys, struct selection *selection);
void selection_free(struct selection *selection);

/* As it follows a path, blank first; "" if nothing is selected. The caller frees it. */
char *selection_text(const struct selection *selection);

/* Compares in any case and without the blanks around them, and notes what it saw. */
bool condition_accepts(struct condition *condition, const char *value);

/* A value that no row had is likely mistyped. */
void selection_warn_of_unseen(const struct selection *selection, const char *file);

/* Adds a name for a message to list, unless it is there or there are many. */
void choices_add(struct words *choices, const char *name);

/* "a, b, c". The caller frees it. */
char *choices_text(const struct words *choices);

/*
 * Which columns of a key file hold the keys and the labels. Only a name that was given, or one of a
 * few known ones, picks the keys' column: how a word looks can get a file refused, and no more.
 */
#pragma once

#include "policy/cells.h"
#include "policy/selection.h"

struct key_columns {
    size_t key;
    size_t label; /* or NO_COLUMN */
    size_t conditions[SELECTION_MAX_CONDITIONS];
    size_t width;
    bool label_is_named; /* else it is only the column beside the keys */
};

/* Whether `header` has all that the selection names, and leaves no doubt about the keys. */
bool key_columns_find(const struct cells *header, const struct selection *selection,
                      struct key_columns *columns);

/* "key", "API token" or the like. */
bool is_key_heading(const char *text);

/* Could name a column: a key worth having has a digit, or is long. */
bool is_name(const char *text);
bool are_names(const struct cells *cells);

/* Like "account,key_value": one name is known for labels, and a later one speaks of secrets. */
bool puts_secret_later(const struct cells *cells);

enum header_odds {
    HEADER_UNLIKELY,
    HEADER_POSSIBLE, /* "sk_live_acme,Acme", but also "kunde_nr,wert" */
    HEADER_LIKELY,
};

/* For the first row of a table. */
enum header_odds header_odds(const struct cells *cells);

/* The names of the columns, or if they might be a row with a key, their numbers. */
char *key_choices(const struct cells *cells);

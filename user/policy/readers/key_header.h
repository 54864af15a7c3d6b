/* Which columns of a key file hold the keys and the labels, by their names. */
#pragma once

#include "policy/readers/cells.h"
#include "policy/readers/selection.h"

struct key_columns {
    size_t key;
    size_t label; /* or NO_COLUMN */
    size_t conditions[SELECTION_MAX_CONDITIONS];
    size_t amounts[KEY_MAX_AMOUNTS]; /* or NO_COLUMN */
    bool label_is_named;             /* else it is only the other of two */
};

/* Could name a column, and so may be quoted: a key worth having has a digit, or is long. */
bool is_name(const char *text);

/* Whether it names keys or customers. Among rows, its first cell and another must do so. */
bool has_usual_headings(const struct cells *cells, bool is_first_row);

/* Whether `header` has the columns that `where` tests, and leaves no doubt about the keys. */
bool key_columns_find(const struct cells *header, const struct selection *selection,
                      struct key_columns *columns);

/* Of the columns of amounts, which that has looked for too. The first gives NULL if none is
 * missing. */
const char *missing_amount_column(const struct selection *selection,
                                  const struct key_columns *columns);
bool holds_amounts(const struct selection *selection, const struct key_columns *columns,
                   size_t column);

/* After that, finds the labels. */
enum result label_column_find(const struct cells *header, const struct selection *selection,
                              struct key_columns *columns);

enum key_column {
    COLUMN_OF_KEYS,
    COLUMN_OF_LABELS,
};

/* Lists the columns, and says how to choose among them. */
enum result refuse_header(const struct cells *header, const struct selection *selection,
                          enum key_column wanted);

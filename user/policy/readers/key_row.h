/* The table that a key file holds. */
#pragma once

#include "policy/model/policy.h"
#include "policy/readers/cells.h"
#include "policy/readers/line_reader.h"
#include "policy/readers/selection.h"

/* Which columns of a key file hold the keys and the labels, by their names. */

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

/* The rows of a key file, whatever its format: which of them hold a key, and what becomes of it. */

#define DIGITS     "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    MOST_NAMED_SKIPS = 10
};

/* All may be empty. */
struct key_row {
    const char *key;
    const char *label;
    const char *comment; /* what a '#' cut from the label */
    size_t width;        /* how many columns it has */
    const char *amounts[KEY_MAX_AMOUNTS];
};

enum key_fault {
    KEY_EMPTY,
    KEY_SHORT,
    KEY_GARBLED,
    KEY_TITLE,
};

struct skipped_row {
    size_t line;
    size_t object; /* its number among those of a JSON file, from 1; else 0 */
    enum key_fault fault;
};

struct key_rows {
    struct line_reader *reader;
    struct selection *selection;
    struct key_list *list;
    struct skipped_row skipped[MOST_NAMED_SKIPS];
    size_t skipped_count;
};

/* Empty, or what an export writes for no value, like "null". */
bool is_null(const char *text);

/* Skips the row, and returns true, unless `key` is sound. */
bool key_rows_skip_unsound(struct key_rows *rows, const char *key, size_t object);

/* For a row whose key is sound. */
enum result key_rows_add(struct key_rows *rows, struct key_row row);

void key_rows_skip(struct key_rows *rows, struct skipped_row row);
void key_rows_warn_of_skipped(const struct key_rows *rows);

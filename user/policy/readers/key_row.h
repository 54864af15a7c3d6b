/* The rows of a key file, whatever its format: which of them hold a key, and what becomes of it. */
#pragma once

#include "policy/readers/line_reader.h"
#include "policy/model/policy.h"
#include "policy/readers/selection.h"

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

/* The formats. Their errors leave the position to the caller. */
enum result keys_read_text(struct key_rows *rows);
enum result keys_read_json(struct key_rows *rows);

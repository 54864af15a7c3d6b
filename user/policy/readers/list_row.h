/* A line of a list, cut into fields at blanks and punctuation, with its entries picked out. */
#pragma once

#include "policy/readers/list_entry.h"

enum {
    FIELD_SIZE = 128 /* longer than any entry, so that a cut field is never a valid one */
};

struct field {
    struct range range;
    enum entry_kind kind;
    bool marked;      /* a word and a colon come before the entry */
    bool starts_item; /* it follows a comma or a bracket */
    char text[FIELD_SIZE];
};

struct row {
    struct field *fields;
    size_t count;
    size_t capacity;
    size_t entries;
    size_t first_entry; /* its place among the fields, if there is one */
    const char *end;    /* of what was read: where a comment starts */
    int braces;         /* opened less closed */
    bool has_brace;
    bool leads; /* the first field starts the line, and is an entry */
};

/* Whether a line holds only a comment, or nothing. */
bool row_is_blank(const char *line);

void row_clear(struct row *row);

/* Appends the fields of `text`, until the row has `most`. */
void row_read(struct row *row, const char *text, size_t most);

void row_free(struct row *row);

static inline bool field_is_entry(const struct field *field)
{
    return field->kind == ENTRY_ADDRESS || field->kind == ENTRY_BLOCK;
}

/* Like "Too many requests from 192.0.2.7", which a failed download may leave. */
bool row_is_sentence(const struct row *row);

/* Like "0.0.0.0 ads.example", where the address only says that the name is blocked. */
bool row_blocks_name(const struct row *row);

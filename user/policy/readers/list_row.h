/* The entries of a list, and the rows that hold them. */
#pragma once

#include "policy/text/address.h"

/* One entry of a list, in the ways that publishers spell it. */

enum entry_kind {
    ENTRY_NONE,
    ENTRY_BROKEN, /* meant as one; the error message says what is wrong */
    ENTRY_ADDRESS,
    ENTRY_BLOCK, /* a prefix or a range */
};

/* What the field beside an address can add to it. */
enum extent {
    EXTENT_NONE,
    EXTENT_LAST,     /* 192.0.2.255 */
    EXTENT_LENGTH,   /* 24 or 255.255.255.0 */
    EXTENT_WILDCARD, /* 0.0.0.255 */
    EXTENT_COUNT,    /* 256; for IPv6 a length, as the registries have it */
};

/* Beyond range_parse(), takes a port, a netmask, and octets that are padded with zeros. */
enum entry_kind entry_read(const char *word, struct range *range);

/* Widens a single address by `text`. Fails, and leaves it, if `text` is no such extent. */
enum result entry_extend(struct range *range, enum extent extent, const char *text);

/* Whether a range starts and ends as a block of four addresses or more does. */
bool range_is_round(struct range range);

/* Whether it is made of whole /24s or /64s. */
bool range_is_wide(struct range range);

/* What the name of a column or JSON field says that it holds. */
bool names_first_address(const char *heading);
bool names_last_address(const char *heading);
bool names_length(const char *heading);

/* Appends, unless the list is full. */
enum result list_append(struct ranges *out, struct range range);

/* A line of a list, cut into fields at blanks and punctuation, with its entries picked out. */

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

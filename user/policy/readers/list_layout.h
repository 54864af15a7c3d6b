/* Where the lines of a text list keep their entries, as its first lines show. */
#pragma once

#include "policy/readers/cells.h"
#include "policy/readers/list_row.h"
#include "policy/readers/selection.h"

struct line {
    char *text;
    size_t number;
};

enum {
    HEADER_CANDIDATES = 32
};

struct sample {
    char *above[HEADER_CANDIDATES]; /* the lines over the first entry, the nearest first */
    char *named;                    /* the one among them with a column that the selection names */
    struct line *lines;             /* from the first entry on, without comments */
    size_t count;
    bool has_brace; /* the entries stand in a set, as in nftables */
};

/* Takes in a line over the first entry, which may be the header. */
void sample_note_above(struct sample *sample, const struct selection *selection, const char *line);
void sample_free(struct sample *sample);

enum spread {
    SPREAD_FIRST, /* an entry starts each line, and the rest describes it */
    SPREAD_ONE,   /* one of each family, anywhere in a line */
    SPREAD_RUN,   /* any number, one after the other */
    SPREAD_ALL,   /* all that the chosen columns hold */
};

struct layout {
    char delimiter;
    struct cells header;
    char *header_text;
    size_t titles; /* how many lines of the sample only mention an address */

    size_t columns[MAX_COLUMNS]; /* with none, the whole line is read */
    size_t column_count;
    size_t extent_column;
    enum extent extent;
    enum spread spread;
    size_t condition_columns[SELECTION_MAX_CONDITIONS];

    /* Of the line last read. */
    struct cells cells;
    struct row whole;
    char *copy;
};

/* The sample must have a line. The caller frees the layout whatever the result. */
enum result layout_find(const struct sample *sample, const struct selection *selection,
                        struct layout *layout);
void layout_free(struct layout *layout);

/* Sets the layout's cells. */
void layout_split(struct layout *layout, const char *line);

/* Sets `row` to the fields that may hold entries. With columns, call layout_split() first. */
void layout_read(const struct layout *layout, const char *line, struct row *row);

/* The columns of `line` by name, else by number and value. The caller frees it. */
char *layout_choices(struct layout *layout, const char *line, bool only_addresses);

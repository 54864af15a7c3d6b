#include "policy/readers/list_layout.h"

#include <ctype.h>
#include <string.h>

#include "util/memory.h"

void layout_free(struct layout *layout)
{
    free(layout->header_text);
    free(layout->copy);
    row_free(&layout->whole);
}

static const struct row *whole_row(struct layout *layout, const char *line)
{
    row_clear(&layout->whole);
    row_read(&layout->whole, line, SIZE_MAX);
    return &layout->whole;
}

void layout_split(struct layout *layout, const char *line)
{
    if (layout->delimiter != BLANKS) {
        free(layout->copy);
        layout->copy = memcpy(allocate(strlen(line) + 1, 1), line, strlen(line));
        cells_split(layout->copy, layout->delimiter, &layout->cells);
        return;
    }

    /* Fields, so that "A - B" is one cell. */
    const struct row *row = whole_row(layout, line);
    layout->cells.count = xl_min(row->count, MAX_COLUMNS);
    for (size_t i = 0; i < layout->cells.count; i++)
        layout->cells.items[i] = row->fields[i].text;
}

void layout_read(const struct layout *layout, const char *line, struct row *row)
{
    row_clear(row);
    /* A first field may have an extent, and then a neighbour that puts it in doubt. */
    if (!layout->column_count)
        row_read(row, line, layout->spread == SPREAD_FIRST ? 2 : SIZE_MAX);
    for (size_t i = 0; i < layout->column_count; i++) {
        row_read(row, cell_at(&layout->cells, layout->columns[i]), SIZE_MAX);
        if (!i && row->count)
            row_read(row, cell_at(&layout->cells, layout->extent_column), row->count + 1);
    }
}

/* Among its first `fields`. */
static bool holds_entry(const char *cell, size_t fields)
{
    CLEANUP(row_free) struct row row = {0};

    row_read(&row, cell, fields);
    return row.entries;
}

char *layout_choices(struct layout *layout, const char *line, bool only_addresses)
{
    CLEANUP(words_free) struct words choices = {0};

    layout_split(layout, line);
    for (size_t i = 0; i < xl_max(layout->cells.count, layout->header.count); i++) {
        const char *cell = cell_at(&layout->cells, i), *name = cell_at(&layout->header, i);
        AUTO_FREE char *numbered = format_text("%zu (%.45s)", i + 1, cell);

        if (!only_addresses || holds_entry(cell, SIZE_MAX))
            choices_add(&choices, *name ? name : numbered);
    }
    return choices_text(&choices);
}

static char delimiter_find(struct layout *layout, const char *line)
{
    const int length = (int)(whole_row(layout, line)->end - line);
    AUTO_FREE char *content = format_text("%.*s", length, line);

    return delimiter_of(content);
}

/* Replaces `text`, which the cells point into. With no delimiter given, finds it. Returns it. */
static char header_split(const char *line, char delimiter, char **text, struct cells *header)
{
    free(*text);
    *text = format_text("%s", line + (row_is_blank(line) ? strspn(line, "#;/ \t") : 0));
    if (!delimiter)
        delimiter = delimiter_of(*text);
    cells_split(*text, delimiter, header);
    return delimiter;
}

static bool names_column(const struct cells *header, const char *name)
{
    return !isdigit((unsigned char)*name) && column_find(header, name) != NO_COLUMN;
}

void sample_note_above(struct sample *sample, const struct selection *selection, const char *line)
{
    const char *name = selection->condition_count ? selection->conditions[0].name
                       : selection->columns.count ? selection->columns.items[0]
                                                  : NULL;
    AUTO_FREE char *text = NULL;
    struct cells header;

    /* Any number of rows with no address may come between the header and the first entry. */
    if (name && (!sample->named || row_is_blank(sample->named)) &&
        header_split(line, 0, &text, &header) != BLANKS && names_column(&header, name)) {
        free(sample->named);
        sample->named = format_text("%s", line);
    }
    free(sample->above[HEADER_CANDIDATES - 1]);
    memmove(sample->above + 1, sample->above, (HEADER_CANDIDATES - 1) * sizeof(*sample->above));
    sample->above[0] = format_text("%s", line);
}

void sample_free(struct sample *sample)
{
    for (size_t i = 0; i < HEADER_CANDIDATES; i++)
        free(sample->above[i]);
    for (size_t i = 0; i < sample->count; i++)
        free(sample->lines[i].text);
    free(sample->lines);
    free(sample->named);
}

/* Publishers often put the header in a comment, where only its width tells it from prose. */
static bool header_try(struct layout *layout, const char *line, size_t width)
{
    const bool exact = row_is_blank(line) || layout->delimiter == BLANKS;
    struct cells *header = &layout->header;

    header_split(line, layout->delimiter, &layout->header_text, header);

    bool fits = exact ? header->count == width : header->count > 1;
    for (size_t i = 0; i < header->count; i++)
        fits &= !isdigit((unsigned char)*header->items[i]);
    if (!fits)
        header->count = 0;
    return fits;
}

static void header_find(struct layout *layout, const struct sample *sample)
{
    const char *first = sample->lines[layout->titles].text;

    layout->delimiter = delimiter_find(layout, first);
    layout_split(layout, first);
    if (sample->named) {
        layout->delimiter = header_split(sample->named, 0, &layout->header_text, &layout->header);
        return;
    }
    /* The first row may have left its later columns empty. */
    if (layout->delimiter == BLANKS && sample->above[0] && !row_is_blank(sample->above[0]) &&
        delimiter_of(sample->above[0]) != BLANKS && strchr(first, delimiter_of(sample->above[0])))
        layout->delimiter = delimiter_of(sample->above[0]);
    for (size_t i = 0; i < HEADER_CANDIDATES && sample->above[i] && !sample->has_brace; i++)
        if (header_try(layout, sample->above[i], layout->cells.count))
            return;
}

static bool starts_with_its_entry(const struct row *row)
{
    return row->leads && !row->fields[0].marked;
}

/* Over a list whose lines start with their entries, a few that do not are titles. */
static size_t titles_count(struct layout *layout, const struct sample *sample)
{
    enum {
        MOST_TITLES = 3
    };

    for (size_t i = 0; i < sample->count && i <= MOST_TITLES && !sample->has_brace; i++) {
        const char *line = sample->lines[i].text;
        const struct row *row = whole_row(layout, line);

        if (starts_with_its_entry(row))
            return i;
        if (row->entries && (!row->first_entry || strpbrk(line, ",;\t|\\")))
            break;
    }
    return 0;
}

/* What the field after each address could be, counted over the sample. */
struct evidence {
    size_t pairs;
    size_t fitting; /* pairs that make a block which starts at the address */
    size_t round;
    bool telling; /* one could hardly be an address with a score */
};

static void weigh(struct evidence *evidence, enum extent extent, const struct field *address,
                  const struct field *next)
{
    const bool numeric = next->kind == ENTRY_NONE;
    struct range range = address->range;

    if (!isdigit((unsigned char)*next->text) && numeric)
        return;
    if (numeric && (extent == EXTENT_LAST || extent == EXTENT_WILDCARD))
        return;
    evidence->pairs++;
    if (entry_extend(&range, extent, next->text) != RESULT_OK ||
        address_compare(range.first, address->range.first) != 0)
        return;
    evidence->fitting++;
    evidence->round += range_is_round(range);
    evidence->telling |= !numeric || range_is_wide(range);
}

static struct evidence evidence_for(struct layout *layout, const struct sample *sample,
                                    enum extent extent)
{
    CLEANUP(row_free) struct row row = {0};
    struct evidence evidence = {0};

    for (size_t i = layout->titles; i < sample->count; i++) {
        if (layout->column_count)
            layout_split(layout, sample->lines[i].text);
        layout_read(layout, sample->lines[i].text, &row);

        const size_t at = row.first_entry;
        if (!row.entries || row.fields[at].kind != ENTRY_ADDRESS || at + 1 == row.count)
            continue;
        /* Three addresses in a row are a run, and no pair. */
        if (at + 2 < row.count && row.fields[at + 1].kind == ENTRY_ADDRESS &&
            row.fields[at + 2].kind == ENTRY_ADDRESS && row.entries == row.count - at)
            return (struct evidence){0};
        weigh(&evidence, extent, &row.fields[at], &row.fields[at + 1]);
    }
    return evidence;
}

/* With no name to go by, a field widens its address only if that works out on every line. */
static enum extent extent_infer(struct layout *layout, const struct sample *sample)
{
    static const enum extent extents[] = {EXTENT_LENGTH, EXTENT_WILDCARD, EXTENT_LAST,
                                          EXTENT_COUNT};
    const char *first = sample->lines[layout->titles].text;

    /* The registries' own format, whose counts need not be round. */
    if (strstr(first, "|ipv4|") || strstr(first, "|ipv6|"))
        return EXTENT_COUNT;
    for (size_t i = 0; i < ARRAY_SIZE(extents); i++) {
        const enum extent extent = extents[i];
        const struct evidence found = evidence_for(layout, sample, extent);
        const bool shown = extent == EXTENT_LAST    ? 2 * found.round >= found.pairs
                           : extent == EXTENT_COUNT ? found.telling && found.round == found.pairs
                                                    : found.telling;

        if (found.pairs && found.fitting == found.pairs && shown)
            return extent;
    }
    return EXTENT_NONE;
}

static size_t column_named(const struct cells *header, bool (*names)(const char *), size_t from)
{
    for (size_t i = from; i < header->count; i++)
        if (names(header->items[i]))
            return i;
    return NO_COLUMN;
}

/*
 * Its first value decides, so that a bad one further down is an error. Right beside the addresses,
 * so is a bad first one, unless it is an entry or the operator has chosen the column.
 */
static bool holds_lengths(struct layout *layout, const struct sample *sample, size_t column,
                          bool expected)
{
    for (size_t i = layout->titles; i < sample->count; i++) {
        layout_split(layout, sample->lines[i].text);

        const char *cell = cell_at(&layout->cells, column);
        struct range range = {.family = strchr(cell, '.') ? XL_IPV4 : XL_IPV6};

        if (*cell)
            return entry_extend(&range, EXTENT_LENGTH, cell) == RESULT_OK ||
                   (expected && !holds_entry(cell, 1));
    }
    return false;
}

/* Sets the extent that the header gives the addresses in `column`, if any. */
static void extent_from_header(struct layout *layout, const struct sample *sample, size_t column)
{
    const struct cells *header = &layout->header;
    size_t other = column_named(header, names_last_address, 0);

    if (names_first_address(cell_at(header, column)) && other != NO_COLUMN) {
        layout->extent = EXTENT_LAST;
        layout->extent_column = other;
        return;
    }
    for (other = 0; (other = column_named(header, names_length, other)) != NO_COLUMN; other++) {
        const bool beside = other == column + 1 || other + 1 == column;
        const bool expected = beside && layout->spread != SPREAD_ALL && layout->delimiter != BLANKS;
        /* A packet has a length too. */
        const bool vague =
            heading_among(header->items[other], (const char *[]){"length", "len", NULL});

        if (other != column && (beside || !vague) &&
            holds_lengths(layout, sample, other, expected)) {
            layout->extent = EXTENT_LENGTH;
            layout->extent_column = other;
            return;
        }
    }
}

/* A header that names the next column as something else has the last word on numbers. */
static void extent_from_values(struct layout *layout, const struct sample *sample, size_t column)
{
    const char *name = layout->delimiter == BLANKS ? "" : cell_at(&layout->header, column + 1);
    const bool counts = heading_among(name, (const char *[]){"count", "size", "value", NULL});

    layout->extent_column = column + 1;
    layout->extent = extent_infer(layout, sample);
    if (*name && (layout->extent == EXTENT_LENGTH || (layout->extent == EXTENT_COUNT && !counts)))
        layout->extent = EXTENT_NONE;
    if (layout->extent == EXTENT_NONE)
        layout->extent_column = NO_COLUMN;
}

/* Also "A-B" for a first and a last address, and "A/B" for an address and a length. */
static bool column_choose(struct layout *layout, const char *name, bool alone)
{
    size_t column = column_find(&layout->header, name);

    for (const char *at = name; alone && column == NO_COLUMN && (at = strpbrk(at, "-/")); at++) {
        AUTO_FREE char *first = format_text("%.*s", (int)(at - name), name);

        layout->extent = *at == '-' ? EXTENT_LAST : EXTENT_LENGTH;
        layout->extent_column = column_find(&layout->header, at + 1);
        if (layout->extent_column != NO_COLUMN)
            column = column_find(&layout->header, first);
    }
    layout->columns[layout->column_count++] = column;
    return column != NO_COLUMN;
}

static enum result refuse_column(struct layout *layout, const struct sample *sample,
                                 const char *name)
{
    AUTO_FREE char *choices = layout_choices(layout, sample->lines[layout->titles].text, false);

    return BAD_INPUT("there is no column '%.60s'; use one of: %s", name, choices);
}

static enum result columns_choose(struct layout *layout, const struct sample *sample,
                                  const struct words *names)
{
    layout->spread = SPREAD_ALL;
    for (size_t i = 0; i < names->count; i++)
        if (!column_choose(layout, names->items[i], names->count == 1))
            return refuse_column(layout, sample, names->items[i]);
    if (names->count == 1 && layout->extent == EXTENT_NONE)
        extent_from_header(layout, sample, layout->columns[0]);
    if (names->count == 1 && layout->extent == EXTENT_NONE)
        extent_from_values(layout, sample, layout->columns[0]);
    return RESULT_OK;
}

/* Under a header, takes the columns that hold addresses. Returns false to read whole lines. */
static bool columns_infer(struct layout *layout, const struct sample *sample)
{
    bool holds[MAX_COLUMNS] = {false};
    size_t first = NO_COLUMN;

    for (size_t i = layout->titles; i < sample->count; i++) {
        layout_split(layout, sample->lines[i].text);
        for (size_t j = 0; j < layout->cells.count; j++)
            holds[j] = holds[j] || holds_entry(layout->cells.items[j], 1);
    }
    for (size_t i = MAX_COLUMNS; i--;)
        first = holds[i] ? i : first;
    if (first == NO_COLUMN)
        return false;

    const size_t start = column_named(&layout->header, names_first_address, 0);
    if (start != NO_COLUMN && holds[start] && names_last_address(cell_at(&layout->header, first)))
        first = start;
    extent_from_header(layout, sample, first);
    if (layout->extent == EXTENT_NONE && (!first || layout->delimiter == BLANKS))
        return false;
    layout->columns[layout->column_count++] = first;
    if (layout->extent == EXTENT_NONE)
        extent_from_values(layout, sample, first);
    for (size_t i = first + 1; first && i < MAX_COLUMNS; i++)
        if (holds[i] && i != layout->extent_column)
            layout->columns[layout->column_count++] = i;
    layout->spread = layout->column_count == 1 ? SPREAD_ALL : SPREAD_ONE;
    return true;
}

/* Several addresses side by side are a run, unless they could be the columns of a table. */
static bool has_runs(struct layout *layout, const struct sample *sample)
{
    size_t least = SIZE_MAX, most = 0, rows = 0;
    bool unlike_pair = false;

    for (size_t i = layout->titles; i < sample->count; i++) {
        const char *line = sample->lines[i].text;
        const struct row *row = whole_row(layout, line);
        const size_t at = row->first_entry;
        size_t run = 0;

        while (row->entries && at + run < row->count && field_is_entry(&row->fields[at + run]))
            run++;
        if (!run)
            continue;
        /* "sshd: A, B" and "[A,B]" */
        if (run > 1 && at && strchr(row->fields[at - 1].text, '\0')[-1] == ':' &&
            isalpha((unsigned char)*row->fields[0].text))
            return true;
        if (run > 1 && row->fields[at].starts_item && strchr(line, '[') && strchr(line, ']'))
            return true;
        unlike_pair |= run > 2 || (run == 2 && row->fields[at + 1].kind == ENTRY_BLOCK);
        least = xl_min(least, run);
        most = xl_max(most, run);
        rows++;
    }
    return unlike_pair && (rows == 1 || least < most);
}

static void lines_infer(struct layout *layout, const struct sample *sample)
{
    const bool is_table = layout->header.count > 1 && layout->delimiter != BLANKS;

    layout->spread = SPREAD_RUN;
    if (sample->has_brace)
        return;
    extent_from_values(layout, sample, 0);
    if (layout->extent != EXTENT_NONE || is_table || !has_runs(layout, sample))
        layout->spread =
            starts_with_its_entry(whole_row(layout, sample->lines[layout->titles].text))
                ? SPREAD_FIRST
                : SPREAD_ONE;
}

enum result layout_find(const struct sample *sample, const struct selection *selection,
                        struct layout *layout)
{
    layout->extent_column = NO_COLUMN;
    layout->titles = titles_count(layout, sample);
    header_find(layout, sample);
    for (size_t i = 0; i < selection->condition_count; i++) {
        const char *name = selection->conditions[i].name;

        layout->condition_columns[i] = column_find(&layout->header, name);
        if (layout->condition_columns[i] == NO_COLUMN)
            return refuse_column(layout, sample, name);
    }
    if (selection->columns.count)
        return columns_choose(layout, sample, &selection->columns);
    if (layout->header.count < 2 || !columns_infer(layout, sample))
        lines_infer(layout, sample);
    return RESULT_OK;
}

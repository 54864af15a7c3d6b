/* Key files in text: a key and its label on each line, or a table under a header. */
#include <ctype.h>
#include <string.h>

#include "policy/key_format.h"
#include "policy/key_header.h"
#include "policy/key_row.h"
#include "util/memory.h"

#define DIGITS "0123456789"

enum {
    MAX_TITLE_LINES = 100,
    MAX_TOTAL_DIGITS = 7,
    ROWS_THAT_VOUCH = 3, /* for a first key with no digit, by having none either */
};

struct reading {
    struct line_reader *reader;
    struct selection *selection;
    struct key_list *list;
    size_t titles;
    size_t title_line; /* of one over the keys, unless a header came after it; else 0 */

    char *choices; /* of a line that may be the header, and does not say where the keys are */
    size_t choices_line;
    bool choices_are_known;  /* some are usual names of columns */
    bool first_key_in_doubt; /* that line went in as a key, until a row is unlike it */
    char *stem;              /* of that key, like "sk_live_"; NULL unless it has such */

    bool in_rows;
    bool has_header;
    char *key_heading;
    char delimiter; /* 0 unless the rows are cut into cells */
    struct key_columns columns;
};

static void reading_free(struct reading *reading)
{
    free(reading->choices);
    free(reading->key_heading);
    free(reading->stem);
}

static bool selects(const struct selection *selection)
{
    return selection->columns.count || selection->label || selection->condition_count;
}

static enum result refuse_doubt(const struct reading *reading)
{
    AUTO_FREE char *words = selection_text(reading->selection);
    const char *choices = reading->choices ?: "(none)";

    reading->reader->number = reading->choices_line;
    if (reading->selection->columns.count)
        return BAD_INPUT("the header does not have all of%s; its columns are: %s", words, choices);
    return BAD_INPUT("cannot tell which column holds the keys: %s; add 'column NAME' after the "
                     "path, or if this line is a key, put the line 'key,label' above it",
                     choices);
}

/* A later line replaces an earlier one only by having usual names, as it may be a row of keys. */
static void doubt(struct reading *reading, const struct cells *cells)
{
    const bool known = puts_secret_later(cells);

    if (reading->choices && (reading->choices_are_known || !known))
        return;
    free(reading->choices);
    reading->choices = key_choices(cells);
    reading->choices_line = reading->reader->number;
    reading->choices_are_known = known;
}

static enum result title_count(struct reading *reading)
{
    if (++reading->titles <= MAX_TITLE_LINES)
        return RESULT_OK;
    if (!reading->in_rows && (reading->choices || selects(reading->selection)))
        return refuse_doubt(reading);
    return BAD_INPUT("too many lines start with a plain word; start each with a key, or with '#'");
}

static void warn_of_title(const struct reading *reading, size_t line)
{
    warning("%s:%zu: read as a title, not a key; start it with '#', or if it is a key, replace it "
            "with one that is no plain word",
            reading->reader->name, line);
}

static enum result skip_title(struct reading *reading)
{
    TRY(title_count(reading));
    warn_of_title(reading, reading->reader->number);
    return RESULT_OK;
}

/* Rules, the fences of Markdown, and the line by which Excel learns the delimiter. */
static bool is_decoration(const char *line)
{
    return heading_is(line, "") || strncmp(line, "```", 3) == 0 || strncmp(line, "sep=", 4) == 0;
}

static bool is_comment(const char *line)
{
    return line[strspn(line, " \t\",;")] == '#';
}

/* Like "key", "API keys" or "key label". */
static bool starts_with_key_heading(const char *first)
{
    return is_key_heading(first) ||
           heading_among(first, (const char *[]){"api", "keys", "apikeys", "tokens", "apitokens",
                                                 "secret", "credential", "password", NULL});
}

static enum result cells_take(struct reading *reading, char *line, struct key_row *row)
{
    const struct key_columns *columns = &reading->columns;
    bool selected = true;
    struct cells cells;

    cells_split(line, reading->delimiter, &cells);
    if (cells.unclosed)
        return BAD_INPUT("a quote is not closed on this line; close it");
    /* An unquoted delimiter would shift a word of the label into the keys' column. */
    if (cells.count > columns->width && (columns->key || reading->selection->condition_count))
        return BAD_INPUT("this line has more columns than the header; quote its label");
    for (size_t i = 0; i < reading->selection->condition_count; i++)
        selected &= condition_accepts(&reading->selection->conditions[i],
                                      cell_at(&cells, columns->conditions[i]));
    *row = (struct key_row){cell_at(&cells, columns->key), cell_at(&cells, columns->label), ""};
    if (!selected)
        *row = (struct key_row){"", "", ""};
    return RESULT_OK;
}

/* Files joined with cat have headers anywhere, and not always the same. */
static enum result second_header_check(const struct reading *reading, const char *line)
{
    if (strpbrk(line, DIGITS))
        return RESULT_OK;

    AUTO_FREE char *copy = format_text("%s", line);
    struct cells cells;

    cells_split(copy, delimiter_of(copy), &cells);
    if (puts_secret_later(&cells) &&
        !heading_is(cell_at(&cells, reading->columns.key), reading->key_heading ?: "#"))
        return BAD_INPUT("this is a header with other columns; keep each table in its own file");
    return RESULT_OK;
}

static enum result read_row(struct reading *reading, char *line)
{
    const struct key_columns *columns = &reading->columns;
    struct key_row row;

    if (reading->stem && strncmp(line, reading->stem, strlen(reading->stem)) == 0)
        reading->first_key_in_doubt = false;
    if (reading->first_key_in_doubt && strpbrk(line, DIGITS))
        return refuse_doubt(reading);
    TRY(second_header_check(reading, line));
    TRY(reading->delimiter ? cells_take(reading, line, &row) : key_row_split(line, &row));
    if ((!*row.key && !*row.label) || starts_with_key_heading(row.key) ||
        (reading->key_heading && strcmp(row.key, reading->key_heading) == 0))
        return RESULT_OK;
    if (!*row.key && columns->key) {
        warning("%s:%zu: this row has no key", reading->reader->name, reading->reader->number);
        return RESULT_OK;
    }
    /* The second is the sum in "Total,3". */
    if ((!strchr(row.key, ' ') && key_row_is_title(row)) ||
        (columns->key && !row.key[strspn(row.key, DIGITS)] && strlen(row.key) <= MAX_TOTAL_DIGITS))
        return skip_title(reading);
    if (!columns->label_is_named && key_row_looks_swapped(row))
        return BAD_INPUT("the label looks more like a secret than the key does; say which is "
                         "which after the path, like 'column 2 label 1' or 'column 1 label 2'");
    reading->first_key_in_doubt &= reading->list->count < ROWS_THAT_VOUCH;
    return key_row_add(reading->list, row);
}

static enum result begin_table(struct reading *reading, char *line, const struct cells *cells,
                               char delimiter)
{
    const struct key_columns *columns = &reading->columns;
    const char *heading = cells->items[columns->key];
    const struct words *named = &reading->selection->columns;

    reading->in_rows = true;
    /* With two columns, the label is the rest of the line. */
    if (columns->key || columns->label != 1 || columns->width > 2 || delimiter == '|' ||
        reading->selection->condition_count)
        reading->delimiter = delimiter;
    /* Columns that go by number need no header. */
    if (named->count && !heading_is(heading, named->items[0])) {
        if (!is_name(heading) || !are_names(cells))
            return read_row(reading, line);
        if (!starts_with_key_heading(heading) && !puts_secret_later(cells))
            TRY(skip_title(reading));
    }
    reading->has_header = true;
    reading->key_heading = format_text("%s", heading);
    return RESULT_OK;
}

/* A line that is no header of a table: a title, or the first key. */
static enum result read_top_words(struct reading *reading, char *line, const struct cells *cells,
                                  bool tabular)
{
    AUTO_FREE char *copy = format_text("%s", line);
    struct key_row row;

    TRY(key_row_split(copy, &row));
    if (starts_with_key_heading(row.key)) {
        reading->has_header = true;
        reading->title_line = 0;
        return title_count(reading);
    }
    if (key_row_is_title(row)) {
        if (!strcasestr(line, "keys") && !strcasestr(line, "customers"))
            reading->title_line = reading->title_line ?: reading->reader->number;
        return title_count(reading);
    }
    if (reading->choices)
        return refuse_doubt(reading);
    if (reading->title_line)
        warn_of_title(reading, reading->title_line);
    reading->in_rows = true;
    reading->columns = (struct key_columns){.label = 1};

    const bool plain = !strpbrk(line, "-ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    const char *last = strrchr(row.key, '_');

    TRY(read_row(reading, line));
    if (!reading->has_header && are_names(cells) && (plain || tabular)) {
        doubt(reading, cells);
        reading->first_key_in_doubt = true;
        if (last != strchr(row.key, '_'))
            reading->stem = format_text("%.*s", (int)(last + 1 - row.key), row.key);
    }
    return RESULT_OK;
}

/* Above the first key, a line may describe the file, name its columns, or be that key. */
static enum result read_top_line(struct reading *reading, char *line)
{
    const struct selection *selection = reading->selection;
    const bool comment = is_comment(line);
    AUTO_FREE char *copy = format_text("%s", line + (comment ? strspn(line, " \t\",;#") : 0));
    const char delimiter = delimiter_of(copy);
    struct cells cells;

    cells_split(copy, delimiter, &cells);
    if (!comment && strchr("{[<", *line))
        return BAD_INPUT("this looks like markup; write one key a line, then its label");

    /* A key may hold a bar. */
    const bool tabular =
        delimiter != BLANKS && cells.count > 1 && (delimiter != '|' || are_names(&cells));
    const bool by_name = selection->columns.count && !isdigit(*selection->columns.items[0]);
    if ((comment ? by_name && (tabular || puts_secret_later(&cells))
                 : tabular || selects(selection)) &&
        key_columns_find(&cells, selection, &reading->columns))
        return begin_table(reading, line, &cells, delimiter);

    const bool may_be_header =
        puts_secret_later(&cells) || (!comment && tabular && header_odds(&cells) == HEADER_LIKELY);
    if (may_be_header || (!comment && selects(selection) && (tabular || !are_names(&cells))))
        doubt(reading, &cells);
    if (comment)
        return RESULT_OK;
    if (may_be_header || selects(selection))
        return title_count(reading);
    return read_top_words(reading, line, &cells, tabular);
}

enum result keys_read_text(struct line_reader *reader, struct selection *selection,
                           struct key_list *list)
{
    CLEANUP(reading_free)
    struct reading reading = {.reader = reader, .selection = selection, .list = list};

    for (char *line; (line = line_reader_next(reader));) {
        if (is_decoration(line + blank_span(line)))
            continue;
        if (!reading.in_rows)
            TRY(read_top_line(&reading, line));
        else if (!is_comment(line))
            TRY(read_row(&reading, line));
    }
    if (!reading.in_rows && reading.titles && (reading.choices || selects(selection)))
        return refuse_doubt(&reading);
    /* What a failed export leaves must not revoke every key. */
    if (!list->count && reading.titles && !reading.has_header)
        return BAD_INPUT("the file has text but no key; write one a line, then its label");
    return RESULT_OK;
}

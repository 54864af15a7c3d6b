/* Key files in text: a key and its label on each line, or a table. */
#include <ctype.h>
#include <string.h>

#include "policy/readers/key_header.h"
#include "policy/readers/key_row.h"
#include "util/memory.h"
#include "util/text.h"

enum {
    MAX_TITLES = 3, /* that could pass for keys. More lines that are alike are keys */
    STEM_LENGTH = 5,
    MIN_RANDOM_LENGTH = 24,
    MIN_RANDOM_CHANGES = 3,
    UUID_LENGTH = 36,
};

struct reading {
    struct key_rows *rows;
    struct key_columns columns;
    bool needs_header; /* as the selection has names */
    bool has_header;
    size_t width;
    char delimiter;
    bool has_keys; /* until then, the list holds lines that may be titles */
    size_t title_lines[MAX_TITLES];
    char previous[KEY_MAX_LENGTH + 1]; /* the last key in the list */
    char previous_separator;
};

/* Sets `key` to NULL for a row that `where` leaves out. */
static enum result cut_cells(struct reading *reading, char *line, struct key_row *row)
{
    const struct key_columns *columns = &reading->columns;
    struct selection *selection = reading->rows->selection;
    const bool is_first = !reading->has_header && !reading->has_keys;
    struct cells cells;

    if (is_first)
        reading->delimiter = delimiter_of(line);
    cells_split(line, reading->delimiter, &cells);
    if (is_first) {
        reading->width = xl_max(cells.count, columns->label == NO_COLUMN ? 0 : columns->label + 1);
        for (size_t i = 0; i < selection->amount_count; i++)
            reading->width = xl_max(reading->width, columns->amounts[i] + 1);
    }
    if (cells.unclosed)
        return BAD_INPUT("a quote is not closed on this line; close it");
    /* A delimiter in a label would shift its words into other columns. */
    if (cells.count > reading->width &&
        (columns->key || selection->condition_count || selection->amount_count ||
         (reading->has_header && columns->label > 1)))
        return BAD_INPUT("this line has more columns than the first; quote its label");

    size_t needed = reading->width;

    /* Between blanks, nothing shows which cell is the empty one, unless it is the last amount. */
    needed -= needed && holds_amounts(selection, columns, needed - 1);
    if (reading->delimiter == BLANKS && cells.count < needed)
        cells.count = 0;
    *row = (struct key_row){cell_at(&cells, columns->key), cell_at(&cells, columns->label), "",
                            .width = cells.count};
    for (size_t i = 0; i < selection->amount_count; i++) {
        row->amounts[i] = cell_at(&cells, columns->amounts[i]);
        row->width -= row->width && columns->amounts[i] < cells.count;
    }
    for (size_t i = 0; i < selection->condition_count; i++)
        if (!condition_accepts(&selection->conditions[i], cell_at(&cells, columns->conditions[i])))
            row->key = NULL;
    return RESULT_OK;
}

/* "Shop #12" is a label, and "Shop # since May" has a comment, which this returns. */
static const char *cut_comment(char *label)
{
    for (char *at = label; (at = strchr(at, '#')); at++) {
        if (at == label || (isspace((unsigned char)at[-1]) && (!at[1] || blank_span(at + 1)))) {
            *at = '\0';
            return cell_trim(at + 1);
        }
    }
    return "";
}

static char *skip(char *text, const char *characters)
{
    while (blank_span(text) || (*text && strchr(characters, *text)))
        text += blank_span(text) ?: 1;
    return text;
}

/* Cuts a line into its key and label. Under a header of two columns, that is all the rest. */
static enum result cut_line(const struct reading *reading, char *line, struct key_row *row)
{
    /* Under a header that has none, a bar is part of the key. */
    const char *separators = reading->has_header && reading->delimiter != '|' ? "\t,;" : "\t,;|";
    const size_t indent = strspn(line, " ");
    /* In aligned columns, a missing key leaves as many blanks. */
    char *key = indent >= KEY_DEFAULT_SHORTEST || line[indent] == '\t' ? line : skip(line, "");
    char *end = *key == '"' || *key == '\'' ? cell_unquote(key) : key;

    while (end && !strchr(separators, *end) && !blank_span(end))
        end++;

    char *label = end ? skip(end, separators) : key;
    /* A name may start with an apostrophe. */
    const bool is_quoted = *label == '"' || (*label == '\'' && strchr(label + 1, '\''));
    char *rest = is_quoted ? cell_unquote(label) : label;

    if (!end || !rest)
        return BAD_INPUT("a quote is not closed on this line; close it");

    const char separator = end[strspn(end, " ")];

    *end = '\0';
    *row = (struct key_row){cell_trim(key), "", cut_comment(rest), .width = 2};
    row->comment = is_quoted ? "" : row->comment;
    for (char *last = strchr(rest, '\0'); last > rest && !*skip(--last, separators);)
        *last = '\0';
    /* The comma of "Example, Inc." parts no columns. */
    for (char *at = rest;
         separator && strchr(separators, separator) && (at = strchr(at, separator)); at++) {
        if (separator == ',' && at[1] == ' ')
            continue;
        if (row->width++ == 2 && !reading->has_header)
            *at = '\0';
    }
    row->label = cell_trim(label);
    return RESULT_OK;
}

/* Whether the label is a generated secret, and the key only its id: shorter, or a UUID. */
static bool is_swapped(struct key_row row)
{
    const size_t length = strlen(row.key);
    size_t changes = 0;

    for (const char *at = row.label; *at; at++)
        changes += isalpha((unsigned char)at[0]) && isdigit((unsigned char)at[1]);
    return changes >= MIN_RANDOM_CHANGES && !strpbrk(row.label, " @") &&
           !strstr(row.label, row.key) &&
           (strlen(row.label) > length || (length == UUID_LENGTH && row.key[8] == '-'));
}

/* Words, dates and small numbers, as in "Q1-subscriptions" or "2026-08-22T10:00Z". */
static bool may_be_title(const char *word)
{
    for (size_t length; (word = strpbrk(word, DIGITS)); word += length) {
        length = strspn(word, DIGITS);
        if ((length > 2 && strncmp(word, "20", 2) != 0) ||
            (isalpha((unsigned char)word[length]) && !strchr("TZ", word[length])))
            return false;
    }
    return true;
}

/* Random letters are many, or have capitals among them. */
static bool may_be_random(const char *word)
{
    for (const char *at = word; *at; at++)
        if (isalpha((unsigned char)at[0]) && isupper((unsigned char)at[1]))
            return true;
    return strlen(word) >= MIN_RANDOM_LENGTH;
}

static bool have_same_characters(const char *a, const char *b)
{
    static const char *const kinds[] = {DIGITS, UPPER_CASE, "-", "_"};

    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (!strpbrk(a, kinds[i]) != !strpbrk(b, kinds[i]))
            return false;
    return true;
}

/* What may be a title is a key if it is like the key beside it. */
static bool is_like(const char *title, const char *key)
{
    const bool is_as_long = strlen(title) == strlen(key);

    return !strncmp(title, key, STEM_LENGTH) || (is_as_long && may_be_random(title)) ||
           ((is_as_long || may_be_title(key)) && have_same_characters(title, key));
}

/* What follows the first word: a delimiter, a blank before more words, or nothing. */
static char separator_of(char *line)
{
    const char *word = skip(line, ""), *end = word + strcspn(word, " \t,;|");
    const char next = end[strspn(end, " ")];

    return (char)(strchr("\t,;|", next) ? next : ' ');
}

static void drop_titles(struct reading *reading)
{
    struct key_rows *rows = reading->rows;

    for (size_t i = 0; i < rows->list->count; i++)
        key_rows_skip(rows, (struct skipped_row){reading->title_lines[i], 0, KEY_TITLE});
    rows->list->count = 0;
}

/* With no header, a title shows only by being unlike the key that follows it. */
static void weigh_first_key(struct reading *reading, const char *key)
{
    const size_t *above = &reading->rows->list->count;

    if (!is_like(reading->previous, key))
        drop_titles(reading);
    /* Two numbered lines that are alike are keys, whatever follows them. */
    reading->has_keys = reading->has_header || !may_be_title(key) || *above == MAX_TITLES ||
                        (*above && strpbrk(key, DIGITS));
}

/* Further down, a title or a footer is also laid out unlike the row above it. */
static bool is_later_title(const struct reading *reading, const char *key, char separator)
{
    return reading->has_keys && !reading->columns.key && reading->previous_separator &&
           separator != reading->previous_separator && may_be_title(key) &&
           !is_like(key, reading->previous);
}

static enum result read_row(struct reading *reading, char *line)
{
    struct key_rows *rows = reading->rows;
    const struct key_columns *columns = &reading->columns;
    const bool is_plain =
        !columns->key && !rows->selection->condition_count && !rows->selection->amount_count &&
        (reading->has_header ? reading->width == 1 || (reading->width == 2 && columns->label == 1)
                             : columns->label == 1);
    const char separator = separator_of(line);
    struct key_row row;

    TRY(is_plain ? cut_line(reading, line, &row) : cut_cells(reading, line, &row));
    if (!row.key || key_rows_skip_unsound(rows, row.key, 0))
        return RESULT_OK;
    if (is_later_title(reading, row.key, separator)) {
        key_rows_skip(rows, (struct skipped_row){rows->reader->number, 0, KEY_TITLE});
        return RESULT_OK;
    }
    if (row.width > 2 && !reading->has_header && !columns->label_is_named)
        return BAD_INPUT("cannot tell which of the columns 1 to %zu names the customer; add 'label "
                         "N' after the path, or quote the label",
                         row.width);
    if (!columns->label_is_named && !rows->selection->columns.count && is_swapped(row))
        return BAD_INPUT("the label looks more like a secret than the key does; say which is "
                         "which after the path, like 'column 2 label 1' or 'column 1 label 2'");
    if (!reading->has_keys)
        weigh_first_key(reading, row.key);
    if (rows->list->count < MAX_TITLES)
        reading->title_lines[rows->list->count] = rows->reader->number;
    text_copy(reading->previous, sizeof(reading->previous), row.key);
    reading->previous_separator = separator;
    return key_rows_add(rows, row);
}

/* A line may be a header anywhere, as in files joined with cat. */
static enum result read_if_header(struct reading *reading, const char *line, bool *is_header)
{
    const struct selection *selection = reading->rows->selection;
    AUTO_FREE char *copy = format_text("%s", line);
    const char delimiter = delimiter_of(copy);
    struct key_columns columns;
    struct cells cells;

    cells_split(copy, delimiter, &cells);

    const char *first = cell_at(&cells, 0);
    const bool fits = key_columns_find(&cells, selection, &columns);
    const bool is_wanted =
        reading->needs_header && fits && !missing_amount_column(selection, &columns) &&
        (!selection->label || column_find(&cells, selection->label) != NO_COLUMN);

    *is_header =
        is_wanted || (has_usual_headings(&cells, !reading->has_keys && !reading->has_header) &&
                      !(*first && is_null(first)));
    /* Blanks also part the words of a title. */
    if (delimiter == BLANKS)
        *is_header &= fits && (cells.count == 1 || islower((unsigned char)*first) ||
                               (strstr(line, "  ") && (is_wanted || !columns.key)) ||
                               (is_wanted && cells.count == 2));
    if (!*is_header)
        return RESULT_OK;
    if (!fits ||
        (delimiter == BLANKS && (columns.key || cells.count > 2) && !selection->columns.count))
        return refuse_header(&cells, selection, COLUMN_OF_KEYS);
    if (missing_amount_column(selection, &columns))
        return BAD_INPUT("the header has no column '%s'; check the name after 'amount'",
                         missing_amount_column(selection, &columns));
    TRY(label_column_find(&cells, selection, &columns));
    /* What stood above the first is a title, and needs a warning only if it was like a key. */
    if (!reading->has_header && reading->rows->list->count <= MAX_TITLES)
        drop_titles(reading);
    if (!reading->has_keys)
        reading->rows->skipped_count = 0;
    reading->columns = columns;
    reading->has_header = true;
    reading->width = cells.count;
    reading->delimiter = delimiter;
    reading->previous_separator = '\0';
    return RESULT_OK;
}

/* Like "ERROR: ...", "ERROR 2013 (HY000): ..." or "psql:export.sql:3: FATAL: ...". */
static bool is_error_message(const char *text)
{
    const size_t length = strcspn(text, " \t");

    if (length && text[length - 1] == ':')
        return strcasestr(text, "error:") || strcasestr(text, "fatal:");
    return !strncmp(text, "ERROR ", 6) || !strncasecmp(text, "error:", 6);
}

static enum result read_line(struct reading *reading, char *line)
{
    const char *text = line + blank_span(line), *comment = text + strspn(text, "\",;");
    const bool awaits_header = reading->needs_header && !reading->has_header;
    bool is_header = false;

    /* Rules, the fences of Markdown, and the line by which Excel learns the delimiter. */
    if (heading_is(text, "") || !strncmp(text, "```", 3) || !strncmp(text, "sep=", 4))
        return RESULT_OK;
    if (*comment == '#')
        return awaits_header ? read_if_header(reading, comment + 1, &is_header) : RESULT_OK;
    if (is_error_message(text) || (*text == '<' && !reading->has_keys && !reading->has_header))
        return BAD_INPUT("this is an error message or a web page; export the keys again");
    if (!reading->has_keys || !strpbrk(line, DIGITS))
        TRY(read_if_header(reading, line, &is_header));
    return is_header || awaits_header ? RESULT_OK : read_row(reading, line);
}

enum result keys_read_text(struct key_rows *rows)
{
    static const struct cells no_header;
    struct reading reading = {.rows = rows};
    struct key_columns *columns = &reading.columns;

    reading.needs_header = !key_columns_find(&no_header, rows->selection, columns) ||
                           missing_amount_column(rows->selection, columns) ||
                           label_column_find(&no_header, rows->selection, columns) != RESULT_OK;
    if (!columns->label_is_named && !rows->selection->condition_count) {
        columns->label = 0;
        while (columns->label == columns->key ||
               holds_amounts(rows->selection, columns, columns->label))
            columns->label++;
    }
    for (char *line; (line = line_reader_next(rows->reader));)
        TRY(read_line(&reading, line));
    if (reading.needs_header && !reading.has_header && rows->reader->number)
        return BAD_INPUT("no header has the columns that follow the path; check their names, or "
                         "give their numbers");
    if (rows->list->count || !rows->skipped_count || reading.has_header)
        return RESULT_OK;
    key_rows_warn_of_skipped(rows);
    return BAD_INPUT("the file has text but no key; write one a line, then its label");
}

#include "policy/readers/key_file.h"

#include <ctype.h>
#include <string.h>

#include "policy/model/keys.h"
#include "policy/readers/json_reader.h"
#include "policy/readers/key_row.h"
#include "util/memory.h"
#include "util/text.h"

/* Key files in text: a key and its label on each line, or a table. */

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

/* An error leaves the position to the caller. */
static enum result keys_read_text(struct key_rows *rows)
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

/* Key files in JSON and JSON Lines: each object that has the named field is a row. */

struct json_reading {
    struct key_rows *rows;
    struct words fields;
    size_t objects;
    bool has_amounts[KEY_MAX_AMOUNTS]; /* an export may leave out a field that is null */
    bool has_text;
    bool has_empty_array;
    bool has_labels;    /* in a named field, which an export may leave out where it is null */
    bool doubts_labels; /* the error is set */
};

static enum result read_json_row(struct json_reading *reading, json_t *object,
                                 const struct cells *names, struct key_columns *columns)
{
    struct selection *selection = reading->rows->selection;
    const json_t *key = json_object_get(object, cell_at(names, columns->key));
    char text[SCALAR_TEXT_SIZE];
    bool selected = true;

    reading->objects++;
    reading->doubts_labels |= label_column_find(names, selection, columns) != RESULT_OK;
    reading->has_labels |= columns->label_is_named;
    for (size_t i = 0; i < selection->condition_count; i++)
        selected &= json_meets(&selection->conditions[i],
                               json_object_get(object, cell_at(names, columns->conditions[i])));
    if (!selected)
        return RESULT_OK;
    if (!json_is_string(key) && !json_is_null(key))
        return BAD_INPUT("a key is not a JSON string; name another field, or quote it");

    const json_t *label = json_object_get(object, cell_at(names, columns->label));
    /* `names` lacks the fields that hold objects, and one of those may be the customer. */
    const bool is_label =
        columns->label_is_named ||
        (json_is_string(label) && !reading->has_labels && json_object_size(object) == 2);
    AUTO_FREE char *key_text = format_text("%s", json_scalar_text(key, text));
    AUTO_FREE char *label_text = format_text("%s", is_label ? json_scalar_text(label, text) : "");
    struct key_row row = {cell_trim(key_text), cell_trim(label_text), "", .width = names->count};
    char amounts[KEY_MAX_AMOUNTS][SCALAR_TEXT_SIZE];

    for (size_t i = 0; i < selection->amount_count; i++) {
        const json_t *amount = json_member(object, selection->amounts[i].column);

        reading->has_amounts[i] |= amount != NULL;
        row.amounts[i] = json_is_object(amount) || json_is_array(amount)
                             ? "?"
                             : json_scalar_text(amount, amounts[i]);
    }
    return key_rows_skip_unsound(reading->rows, row.key, reading->objects)
               ? RESULT_OK
               : key_rows_add(reading->rows, row);
}

/* NOLINTNEXTLINE(misc-no-recursion): Jansson bounds the depth. */
static enum result read_value(struct json_reading *reading, json_t *value)
{
    /* With the first left empty, no field holds the keys merely for coming first. */
    struct cells names = {.items = {""}, .count = 1};
    struct key_columns columns;
    const char *name = NULL;
    json_t *member = NULL;
    size_t index = 0;

    reading->has_text |= json_is_string(value);
    reading->has_empty_array |= json_is_array(value) && !json_array_size(value);
    json_array_foreach(value, index, member)
        TRY(read_value(reading, member));
    json_object_foreach(value, name, member) {
        if (!json_is_object(member) && names.count < MAX_COLUMNS)
            names.items[names.count++] = name;
        /* A name may be a key, too. */
        if (json_is_string(member) && is_name(name))
            choices_add(&reading->fields, name);
    }
    if (key_columns_find(&names, reading->rows->selection, &columns) &&
        *cell_at(&names, columns.key))
        return read_json_row(reading, value, &names, &columns);
    json_object_foreach(value, name, member)
        TRY(read_value(reading, member));
    return RESULT_OK;
}

static void reading_free(struct json_reading *reading)
{
    words_free(&reading->fields);
}

/* An error leaves the position to the caller. */
static enum result keys_read_json(struct key_rows *rows)
{
    CLEANUP(reading_free) struct json_reading reading = {.rows = rows};

    for (;;) {
        json_auto_t *value = NULL;

        TRY(json_read_next(rows->reader, &value));
        if (!value)
            break;
        TRY(read_value(&reading, value));
    }
    if (reading.doubts_labels && !reading.has_labels)
        return RESULT_BAD_INPUT;
    for (size_t i = 0; rows->list->count && i < rows->selection->amount_count; i++)
        if (!reading.has_amounts[i])
            return BAD_INPUT("no object has the field '%s'; check the name after 'amount'",
                             rows->selection->amounts[i].column);
    /* An export may have no row, and a reply like {"status": 500} is no export. */
    if (reading.objects || (reading.has_empty_array && !reading.has_text))
        return RESULT_OK;
    if (!reading.fields.count)
        return BAD_INPUT("this JSON has no field with a key; write an object for each, like "
                         "{\"key\": \"...\"}, or one key a line");

    AUTO_FREE char *choices = choices_text(&reading.fields);
    return BAD_INPUT("cannot tell which field of this JSON holds the keys: %s; name one with "
                     "'column NAME' after the path",
                     choices);
}

/* Among repeats of a key, one with a label comes first, and then the later row. */
static int compare_keys(const void *left, const void *right)
{
    const struct api_key *a = left;
    const struct api_key *b = right;
    const int order = address_compare(a->digest, b->digest);

    if (order)
        return order;
    return (*a->label && *b->label ? strcmp(a->label, b->label) : !*a->label - !*b->label)
               ?: (a->row < b->row) - (a->row > b->row);
}

static void settle(struct key_list *list, const char *name)
{
    struct api_key *last = list->keys;
    bool warned = false;

    qsort(list->keys, list->count, sizeof(*list->keys), compare_keys);
    for (size_t i = 1; i < list->count; i++) {
        const struct api_key *key = &list->keys[i];

        if (address_compare(last->digest, key->digest) != 0) {
            *++last = *key;
        } else if (!warned && *key->label && strcmp(last->label, key->label) != 0) {
            warning("%s: '%s' and '%s' have the same key, which counts as '%s'; give each its own",
                    name, last->label, key->label, last->label);
            warned = true;
        }
    }
    list->count = last - list->keys + 1;
}

static int compare_labels(const void *a, const void *b)
{
    return strcmp((*(struct api_key *const *)a)->label, (*(struct api_key *const *)b)->label);
}

/* Gives each of a customer's keys the greatest amount that any of them has. */
static void share_amounts(const struct key_list *list, struct api_key *const keys[], size_t count)
{
    for (size_t column = 0; column < list->amount_count; column++) {
        struct key_amount *amounts = list->amounts + column;
        uint64_t greatest = 0; /* and one more, so that NO_AMOUNT is the least */

        for (size_t i = 0; i < count; i++)
            greatest = xl_max(greatest, amounts[keys[i]->row * list->amount_count].of_key + 1);
        for (size_t i = 0; i < count; i++)
            amounts[keys[i]->row * list->amount_count].of_customer = greatest - 1;
    }
}

static void settle_amounts(const struct key_list *list)
{
    AUTO_FREE struct api_key **keys = allocate(list->count, sizeof(struct api_key *));

    for (size_t i = 0; i < list->count; i++)
        keys[i] = &list->keys[i];
    qsort(keys, list->count, sizeof(struct api_key *), compare_labels);
    for (size_t first = 0, end = 0; first < list->count; first = end) {
        while (++end < list->count && *keys[first]->label &&
               !compare_labels(&keys[first], &keys[end]))
            continue;
        share_amounts(list, keys + first, end - first);
    }
}

static enum result labels_check(const struct key_list *list, const char *name)
{
    const char *label = label_merged_by_comment(list, 1);

    if (!label)
        return RESULT_OK;
    return BAD_INPUT(
        "%s: labels differ only after \"%s #\", where a comment starts; put each label "
        "in double quotes, with the '#' inside if they are different customers",
        name, label);
}

enum result keys_read_stream(FILE *in, const char *name, struct selection *selection,
                             struct key_list *list)
{
    CLEANUP(line_reader_free) struct line_reader reader = line_reader_open(in, name);
    struct key_rows rows = {.reader = &reader, .selection = selection, .list = list};

    list->amount_count = selection->amount_count;

    enum result result = line_reader_verdict(
        &reader, json_comes_next(&reader) ? keys_read_json(&rows) : keys_read_text(&rows));

    if (result == RESULT_OK)
        key_rows_warn_of_skipped(&rows);
    if (result == RESULT_OK && list->count) {
        settle(list, name);
        if (list->amount_count)
            settle_amounts(list);
        result = labels_check(list, name);
    }
    if (result != RESULT_OK)
        key_list_clear(list);
    return result;
}

enum result keys_read_file(struct selection *selection, struct key_list *list)
{
    AUTO_FCLOSE FILE *in = fopen(list->path, "re");

    if (!in)
        return BAD_INPUT("cannot open the key file %s: %m; check its path and permissions",
                         list->path);
    TRY(keys_read_stream(in, list->path, selection, list));
    selection_warn_of_unseen(selection, list->path);
    if (!list->count)
        warning("%s has no key for the tier '%s'", list->path, list->tier);
    list->is_fresh = true;
    return RESULT_OK;
}

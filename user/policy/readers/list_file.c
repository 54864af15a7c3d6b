#include "policy/readers/list_file.h"

#include <ctype.h>
#include <string.h>

#include "policy/readers/json_reader.h"
#include "policy/readers/list_json.h"
#include "policy/readers/list_layout.h"
#include "util/memory.h"

/* Lists in text: a sample of the first lines gives the layout, and every line must keep to it. */

enum {
    MAX_TITLE_LINES = 200000, /* a registry's table starts with its AS numbers */
    SAMPLE_LINES = 1000,
    SAMPLE_BYTES = 1 << 20,
};

struct reading {
    struct line_reader *reader;
    struct selection *selection;
    struct ranges *out;
    struct sample sample;
    struct layout layout;
    struct row row;
    int braces;
    const char *allowing; /* the word with which some line lets its entry in */
    const char *denying;
};

static void reading_free(struct reading *reading)
{
    sample_free(&reading->sample);
    layout_free(&reading->layout);
    row_free(&reading->row);
}

/* Sets the message that says why `text` is no entry. */
static enum result refuse_field(const char *text)
{
    struct range range;

    if (entry_read(text, &range) != ENTRY_BROKEN && range_parse(text, &range) == RESULT_OK)
        error_set("'%.100s' is out of place; start the line with it", text);
    return RESULT_BAD_INPUT;
}

/* Like the "192.0.2." of hosts.deny, which a cut line leaves too. */
static bool is_partial_address(const struct row *row, size_t at)
{
    const char *text = row->fields[at].text;
    const size_t length = strspn(text, "0123456789.");

    return at && length > 1 && !text[length] && text[length - 1] == '.' &&
           strspn(text, "0123456789") <= 3 && strchr(row->fields[0].text, ':');
}

/* Looks at the fields from `at` up to `end`. */
static enum result broken_check(const struct row *row, size_t at, size_t end)
{
    for (; at < end && at < row->count; at++)
        if (row->fields[at].kind == ENTRY_BROKEN || is_partial_address(row, at))
            return refuse_field(row->fields[at].text);
    return RESULT_OK;
}

/* Apache's <RequireAll> is none. */
static bool is_markup(const char *line)
{
    const char *name = line + 1 + (*line == '<' && line[1] == '/');

    return *line == '<' && !(isupper((unsigned char)*name) && islower((unsigned char)name[1]));
}

/* A row of a table may have many words too, but its address has a cell to itself. */
static bool is_prose(const struct reading *reading, const char *line)
{
    const struct row *row = &reading->row;
    const char *entry = strstr(line, row->fields[row->first_entry].text);

    while (entry && entry > line && (entry[-1] == ' ' || entry[-1] == '"'))
        entry--;
    return entry && entry > line && !strchr(",;|\t=", entry[-1]) &&
           !reading->selection->columns.count && row_is_sentence(row);
}

/* Skips titles and comments. Sets `first` to the first line with an entry, or to NULL. */
static enum result read_top(struct reading *reading, const char **first)
{
    struct row *row = &reading->row;
    size_t titles = 0, sentences = 0;

    while (titles <= MAX_TITLE_LINES && (*first = line_reader_next(reading->reader))) {
        const char *text = *first + blank_span(*first);

        if (!row_is_blank(text)) {
            if (is_markup(text))
                return BAD_INPUT("this is a web page or other markup, and no list; if its "
                                 "download failed, fetch it again");
            if (strchr("{[\"", *text) && strstr(text, "\":"))
                return BAD_INPUT("this is JSON with something before it; remove that");
            row_clear(row);
            row_read(row, text, SIZE_MAX);
            if (row->entries && !is_prose(reading, text))
                return RESULT_OK;
            if (row->entries && !sentences++)
                warning("%s:%zu: read as a sentence, whose address is no entry",
                        reading->reader->name, reading->reader->number);
            TRY(broken_check(row, 0, SIZE_MAX));
            if (row->count && resembles_address(row->fields[0].text))
                return refuse_field(row->fields[0].text);
            reading->braces += row->braces;
            reading->sample.has_brace |= row->braces > 0;
            titles++;
        }
        if (text[strspn(text, "#;,-=+| \t")])
            sample_note_above(&reading->sample, reading->selection, text);
    }
    *first = NULL;
    if (titles && reading->reader->result == RESULT_OK)
        return BAD_INPUT("no entry up to here; a list holds addresses, prefixes or ranges");
    return RESULT_OK;
}

static void sample_take(struct reading *reading, const char *line)
{
    struct sample *sample = &reading->sample;
    size_t bytes = 0;

    sample->has_brace |= reading->row.has_brace && !reading->row.leads && !strchr(line, '"');
    do {
        if (row_is_blank(line))
            continue;
        bytes += strlen(line);
        APPEND(sample->lines, sample->count,
               ((struct line){format_text("%s", line), reading->reader->number}));
    } while (sample->count < SAMPLE_LINES && bytes < SAMPLE_BYTES &&
             (line = line_reader_next(reading->reader)));
}

static const char *word_among(const char *word, const char *const words[])
{
    while (*words && (**words != *word || strcmp(word, *words) != 0))
        words++;
    return *words;
}

/* A firewall's configuration may list exceptions beside what it lists. */
static enum result sense_check(struct reading *reading, const char *word)
{
    static const char *const allowing[] = {"allow", "Allow", "permit", "accept", "ACCEPT", NULL};
    static const char *const denying[] = {"deny",   "Deny", "block",  "drop",
                                          "reject", "DROP", "REJECT", NULL};
    static const char *const excepting[] = {"nomatch", "EXCEPT", "del", "!", NULL};

    if (word_among(word, excepting) || (*word == '!' && strpbrk(word, ".:")))
        return BAD_INPUT("'%.60s' makes an exception, which a list cannot; remove the line, and "
                         "use 'allow' for it",
                         word);
    if (reading->selection->condition_count)
        return RESULT_OK;
    reading->allowing = reading->allowing ?: word_among(word, allowing);
    reading->denying = reading->denying ?: word_among(word, denying);
    if (reading->allowing && reading->denying)
        return BAD_INPUT("some lines say '%s' and others '%s'; choose with 'where COLUMN=%s' "
                         "after the path, naming the column or giving its number",
                         reading->allowing, reading->denying, reading->denying);
    return RESULT_OK;
}

static enum result senses_check(struct reading *reading)
{
    const struct layout *layout = &reading->layout;
    const struct row *row = &reading->row;

    if (reading->selection->columns.count)
        return RESULT_OK;
    if (*row->fields[row->first_entry].text == '!')
        return sense_check(reading, row->fields[row->first_entry].text);
    for (size_t i = 0; layout->column_count && i < layout->cells.count; i++)
        TRY(sense_check(reading, layout->cells.items[i]));
    for (size_t i = 0; layout->spread != SPREAD_FIRST && i < row->count; i++)
        TRY(sense_check(reading, row->fields[i].text));
    return RESULT_OK;
}

static enum result refuse_doubt(struct reading *reading, const char *line)
{
    AUTO_FREE char *choices = layout_choices(&reading->layout, line, true);

    return BAD_INPUT("several columns hold addresses: %s; add 'column NAME' after the path, or "
                     "'column FIRST-LAST' if two are the ends of a range",
                     choices);
}

static enum result read_entryless(const struct reading *reading)
{
    const struct layout *layout = &reading->layout;
    const struct row *row = &reading->row;
    const bool is_table =
        layout->column_count && layout->header.count && layout->delimiter != BLANKS;
    const bool expected = layout->spread == SPREAD_FIRST || is_table;

    TRY(broken_check(row, 0, SIZE_MAX));
    if (!row->count || (is_table && !isalnum((unsigned char)*row->fields[0].text)))
        return RESULT_OK;
    if (expected || (strchr(row->fields[0].text, '.') && resembles_address(row->fields[0].text) &&
                     !layout->column_count))
        return refuse_field(row->fields[0].text);
    return RESULT_OK;
}

/* Widens the entry at `at` by the field after it. Returns through `at` the last field used. */
static enum result extend(const struct reading *reading, size_t *at, struct range *range)
{
    const struct layout *layout = &reading->layout;
    const struct row *row = &reading->row;
    const bool has_next = *at + 1 < row->count;
    const char *cell = layout->column_count ? cell_at(&layout->cells, layout->extent_column) : "";

    /* A spreadsheet's #N/A is no comment. */
    if (!has_next && *cell && layout->extent != EXTENT_NONE &&
        row->fields[*at].kind == ENTRY_ADDRESS)
        return entry_extend(range, layout->extent, cell);
    if (layout->extent == EXTENT_NONE || row->fields[*at].kind != ENTRY_ADDRESS || !has_next) {
        /* A prefix needs no length, and its column must not pass for an entry. */
        *at += layout->extent == EXTENT_LENGTH && has_next && layout->column_count;
        return RESULT_OK;
    }

    const struct field *next = &row->fields[*at + 1];

    /* Among pairs, a single address may be followed by a word. */
    if (next->kind == ENTRY_NONE && !isdigit((unsigned char)*next->text) && *next->text != '/' &&
        (!layout->column_count || layout->delimiter == BLANKS))
        return RESULT_OK;
    ++*at;
    return entry_extend(range, layout->extent, next->text);
}

/* Tables spell out the ends of a prefix beside it. */
static bool is_end_of(const struct field *block, const struct field *field)
{
    return block->kind == ENTRY_BLOCK && field->kind == ENTRY_ADDRESS &&
           block->range.family == field->range.family &&
           (address_compare(block->range.first, field->range.first) == 0 ||
            address_compare(block->range.last, field->range.last) == 0);
}

static enum result read_entries(struct reading *reading, const char *line)
{
    const enum spread spread = reading->layout.spread;
    const struct row *row = &reading->row;
    const struct ranges *out = reading->out;
    const size_t start = out->count;

    for (size_t at = row->first_entry; at < row->count; at++) {
        const struct field *field = &row->fields[at];
        struct range range = field->range;
        const bool adjoins = at && field_is_entry(field - 1);

        if (adjoins || spread == SPREAD_RUN || spread == SPREAD_ALL)
            TRY(broken_check(row, at, at + 1));
        if (!field_is_entry(field) || is_end_of(&row->fields[row->first_entry], field))
            continue;
        if (at == row->first_entry)
            TRY(extend(reading, &at, &range));

        const bool in_run = spread == SPREAD_RUN && (adjoins || field->starts_item);
        for (size_t i = start; spread != SPREAD_ALL && !in_run && i < out->count; i++)
            if (out->items[i].family == range.family && range_compare(&out->items[i], &range) != 0)
                return refuse_doubt(reading, line);
        TRY(list_append(reading->out, range));
    }
    return RESULT_OK;
}

static bool is_selected(struct reading *reading)
{
    const struct layout *layout = &reading->layout;
    bool selected = true;

    for (size_t i = 0; i < reading->selection->condition_count; i++)
        selected &= condition_accepts(&reading->selection->conditions[i],
                                      cell_at(&layout->cells, layout->condition_columns[i]));
    return selected;
}

static size_t occurrences_of(char character, const char *text)
{
    size_t count = 0;

    for (; *text; text++)
        count += *text == character;
    return count;
}

/* A last line with no ending may have lost its end and still be valid. */
static enum result ending_check(const struct reading *reading, const char *line)
{
    const struct layout *layout = &reading->layout;
    const struct row *row = &reading->row;
    const struct field *last = &row->fields[row->count - 1];
    const char *slash = strrchr(last->text, '/');
    const char *length = slash ? slash + 1 : last->text;
    const size_t delimiters =
        occurrences_of(layout->delimiter, reading->sample.lines[layout->titles].text);
    const bool lost_digit =
        (strcmp(length, "1") == 0 || strcmp(length, "2") == 0) &&
        strchr(line, '\0')[-1] == *length &&
        (last->kind == ENTRY_BLOCK ||
         (layout->extent == EXTENT_LENGTH && last == &row->fields[row->first_entry + 1]));
    const bool lost_column = layout->extent == EXTENT_LAST && layout->delimiter != BLANKS &&
                             delimiters > 1 && occurrences_of(layout->delimiter, line) < 2;

    if (lost_digit || lost_column)
        return BAD_INPUT("the last line looks cut short; fetch the file again, or end the line");
    return RESULT_OK;
}

static enum result read_line(struct reading *reading, const char *line)
{
    struct layout *layout = &reading->layout;
    struct row *row = &reading->row;
    /* The second line of a quoted cell must not pass for a row. */
    const bool by_cells =
        layout->column_count || reading->selection->condition_count ||
        (layout->header.count && layout->delimiter != BLANKS && strchr(line, '"'));

    if (by_cells)
        layout_split(layout, line);
    if (by_cells && layout->cells.unclosed)
        return BAD_INPUT("a quote is not closed on this line; keep each row on one line");
    if (!is_selected(reading))
        return RESULT_OK;
    layout_read(layout, line, row);
    reading->braces += row->braces;
    if (!row->entries)
        return read_entryless(reading);
    if (layout->spread == SPREAD_FIRST && !row->leads)
        return row->first_entry
                   ? refuse_field(row->fields[0].text)
                   : BAD_INPUT(
                         "the first field is empty; put an address there, or remove the line");
    if (row_blocks_name(row))
        return BAD_INPUT("this is a hosts file, which lists names, and packets show none; give it "
                         "to a DNS resolver, and use a list of addresses here");
    TRY(broken_check(row, 0, row->first_entry));
    TRY(senses_check(reading));
    if (reading->reader->unended == reading->reader->number)
        TRY(ending_check(reading, line));
    return read_entries(reading, line);
}

static enum result read_sample(struct reading *reading)
{
    struct line_reader *reader = reading->reader;
    const size_t reached = reader->number;

    reader->number = reading->sample.lines[0].number;
    TRY(layout_find(&reading->sample, reading->selection, &reading->layout));
    if (reading->layout.titles)
        warning("%s:%zu: read as a title, as the lines below start with their entries",
                reader->name, reader->number);
    for (size_t i = reading->layout.titles; i < reading->sample.count; i++) {
        reader->number = reading->sample.lines[i].number;
        TRY(read_line(reading, reading->sample.lines[i].text));
    }
    reader->number = reached;
    return RESULT_OK;
}

/* An error leaves the position to the caller. */
static enum result list_read_text(struct line_reader *reader, struct selection *selection,
                                  struct ranges *out)
{
    CLEANUP(reading_free)
    struct reading reading = {.reader = reader, .selection = selection, .out = out};
    const char *line = NULL;

    TRY(read_top(&reading, &line));
    if (!line)
        return RESULT_OK;
    sample_take(&reading, line);
    TRY(reader->result);
    TRY(read_sample(&reading));
    while ((line = line_reader_next(reader)))
        if (!row_is_blank(line))
            TRY(read_line(&reading, line));
    if (reading.sample.has_brace && reading.braces > 0 && !selection->condition_count &&
        !selection->columns.count)
        return BAD_INPUT("a '{' is never closed, so the file looks cut short; fetch it again");
    return RESULT_OK;
}

enum result list_read_stream(FILE *in, const char *name, struct selection *selection,
                             struct ranges *out)
{
    CLEANUP(line_reader_free) struct line_reader reader = line_reader_open(in, name);

    *out = (struct ranges){0};

    const enum result result =
        (json_comes_next(&reader) ? list_read_json : list_read_text)(&reader, selection, out);
    if (result != RESULT_OK || reader.result != RESULT_OK)
        ranges_free(out);
    ranges_sort(out);
    return line_reader_verdict(&reader, result);
}

enum result list_read_file(const char *path, struct selection *selection, struct ranges *out)
{
    AUTO_FCLOSE FILE *in = fopen(path, "re");
    AUTO_FREE char *words = selection_text(selection);

    *out = (struct ranges){0};
    if (!in)
        return BAD_INPUT("cannot open the list %s: %m; check its path and permissions", path);
    TRY(list_read_stream(in, path, selection, out));
    if (!out->count && *words)
        return BAD_INPUT("%s: the list has no entry with%s; check how the file spells that", path,
                         words);
    if (!out->count)
        return BAD_INPUT("%s: the list has no entry; if its download failed, fetch it again", path);
    selection_warn_of_unseen(selection, path);
    return RESULT_OK;
}

#include "policy/readers/list_row.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "policy/text/words.h"
#include "util/memory.h"

#define DIGITS "0123456789"

enum {
    SENTENCE_WORDS = 4 /* "Require not ip" has three */
};

static const bool parts_fields[UCHAR_MAX + 1] = {
    [0] = true,    [' '] = true, ['\t'] = true, ['\v'] = true, ['\f'] = true, ['"'] = true,
    ['\''] = true, [','] = true, [';'] = true,  ['|'] = true,  ['#'] = true,  ['='] = true,
    ['{'] = true,  ['}'] = true, ['['] = true,  [']'] = true,  ['('] = true,  [')'] = true,
};

static bool ends_field(const char *text)
{
    return parts_fields[(unsigned char)*text] || (!isascii(*text) && blank_span(text));
}

bool row_is_blank(const char *line)
{
    for (;; line++) {
        line += blank_span(line);
        if (*line != '"' && *line != '\'' && *line != ',' && *line != '|')
            return !*line || *line == '#' || *line == ';' || (*line == '/' && line[1] == '/');
    }
}

/* Appends to `field`, and returns what follows. */
static const char *word_copy(const char *text, char field[FIELD_SIZE], size_t *length)
{
    for (; !ends_field(text); text++)
        if (*length < FIELD_SIZE - 1)
            field[(*length)++] = *text;
    field[*length] = '\0';
    return text;
}

static size_t dash_length(const char *text)
{
    static const char *const dashes[] = {"-", "\u2013", "\u2014", "..", "to "};

    for (size_t i = 0; *text && !isdigit((unsigned char)*text) && i < ARRAY_SIZE(dashes); i++)
        if (strncasecmp(text, dashes[i], strlen(dashes[i])) == 0)
            return strlen(dashes[i]);
    return 0;
}

/* Closes up "A - B", "A /24" and "[A]/48", which would else be read as A alone. */
static const char *field_copy(const char *text, char field[FIELD_SIZE])
{
    size_t length = 0, second_length = 0;
    const char *rest = word_copy(text, field, &length);
    const char *joint = rest + (*rest == ']') + blank_span(rest + (*rest == ']'));
    const size_t joint_length = *joint == '/' ? 1 : dash_length(joint);
    const bool open = field[length - 1] == '-' || field[length - 1] == '/';
    char second[FIELD_SIZE];

    if ((!open && !joint_length) || !strpbrk(field, ".:") || !resembles_address(field))
        return rest;
    if (open)
        return word_copy(joint, field, &length);

    const char *start = joint + joint_length + blank_span(joint + joint_length);
    word_copy(start, second, &second_length);
    const bool number = *second && !second[strspn(second, DIGITS)];
    /* Between tabs, a dash is an empty column. */
    if (!resembles_address(second) && (!number || *rest == '\t'))
        return rest;
    word_copy(*joint == '/' ? "/" : "-", field, &length);
    return word_copy(start, field, &length);
}

/* An entry may carry a mark: "socks5://", "ip6:", the owner's name and a colon, or "!". */
static void field_read(struct field *field)
{
    const char *text = field->text;

    field->kind = entry_read(text + (*text == '!'), &field->range);

    const char *colon = field->kind == ENTRY_NONE ? strchr(text, ':') : NULL;
    field->marked = colon && colon[1] != ':';
    if (field->marked)
        field->kind = entry_read(colon + 1 + strspn(colon + 1, "/"), &field->range);
    if (field->marked && field->kind == ENTRY_NONE)
        field->kind = entry_read(strrchr(text, ':') + 1, &field->range);
}

/* Whether `cell` goes on like the line "192.0.2.0 ; 192.0.2.255 ; JP" after its first semicolon. */
static bool is_last_address(const struct field *before, const char *cell)
{
    struct range range = before->range;
    char word[FIELD_SIZE];
    size_t length = 0;
    const char *rest = word_copy(cell + blank_span(cell), word, &length);

    rest += blank_span(rest);
    return before->kind == ENTRY_ADDRESS && entry_read(word, &(struct range){0}) == ENTRY_ADDRESS &&
           entry_extend(&range, EXTENT_LAST, word) == RESULT_OK &&
           (*rest == ';' || (!*rest && range_is_round(range)));
}

/* In "Shop #12,192.0.2.7" and "a;b" these are no comments. */
static bool starts_comment(const struct row *row, const char *text, bool after_blank)
{
    if (*text == '#')
        return row->entries || !text[1] || blank_span(text + 1);
    return *text == ';' && after_blank && row->entries &&
           !is_last_address(&row->fields[row->count - 1], text + 1);
}

void row_clear(struct row *row)
{
    *row = (struct row){.fields = row->fields, .capacity = row->capacity};
}

void row_read(struct row *row, const char *text, size_t most)
{
    bool after_blank = false, starts_item = false, leads = !row->count;

    while (*text && row->count < most && !starts_comment(row, text, after_blank)) {
        if (ends_field(text)) {
            const size_t blanks = blank_span(text);

            after_blank = blanks;
            starts_item |= *text == ',' || *text == '{' || *text == '[';
            leads &= blanks || *text == '"' || *text == '\'' || *text == '[';
            row->braces += (*text == '{') - (*text == '}');
            row->has_brace |= *text == '{' || *text == '}';
            text += blanks ? blanks : 1;
            continue;
        }
        if (row->count == row->capacity)
            APPEND(row->fields, row->capacity, (struct field){0});

        struct field *field = &row->fields[row->count];
        text = field_copy(text, field->text);
        field_read(field);
        field->starts_item = starts_item;
        if (field_is_entry(field) && !row->entries++) {
            row->first_entry = row->count;
            row->leads = leads;
        }
        row->count++;
        after_blank = starts_item = leads = false;
    }
    row->end = text;
}

void row_free(struct row *row)
{
    free(row->fields);
}

bool row_is_sentence(const struct row *row)
{
    size_t words = 0;

    for (size_t i = 0; i < row->count; i++) {
        const struct field *field = &row->fields[i];

        if (field->kind == ENTRY_BLOCK)
            return false;
        words += isalpha((unsigned char)*field->text) && !strpbrk(field->text, DIGITS);
    }
    return words >= SENTENCE_WORDS && isupper((unsigned char)*row->fields[0].text) &&
           !strpbrk(row->fields[0].text, DIGITS);
}

bool row_blocks_name(const struct row *row)
{
    static const char *const sinks[] = {"0.0.0.0", "127.0.0.1", "::", "::1"};
    const struct field *entry = &row->fields[row->first_entry];
    bool sink = false;

    for (size_t i = 0; row->count > 1 && entry->kind == ENTRY_ADDRESS && i < ARRAY_SIZE(sinks); i++)
        sink |= strcmp(entry->text, sinks[i]) == 0;
    for (size_t i = 0; sink && i < row->count && !row->fields[i].starts_item; i++) {
        const char *dot = strchr(row->fields[i].text, '.');

        if (row->fields[i].kind == ENTRY_NONE && dot && strrchr(dot, '.')[1] >= 'A' &&
            strncmp(row->fields[i].text, "localhost", strlen("localhost")) != 0)
            return true;
    }
    return false;
}

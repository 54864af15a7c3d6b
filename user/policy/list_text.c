/* Lists with an entry in the first field of each line. */
#include <string.h>

#include "policy/list_format.h"
#include "policy/words.h"
#include "util/memory.h"

#define QUOTES     "\"'"
#define SEPARATORS ",|"
#define COMMENTS   "#;"

enum {
    MAX_TITLE_LINES = 1000,
    FIELD_SIZE = 128, /* longer than any entry, so that a cut field is never a valid one */
};

static const char *skip(const char *text, const char *characters)
{
    for (;;) {
        text += blank_span(text);
        if (!*text || !strchr(characters, *text))
            return text;
        text++;
    }
}

/* Returns what follows the field. */
static const char *field_copy(const char *text, char field[FIELD_SIZE])
{
    size_t length = 0;

    for (; !strchr(QUOTES SEPARATORS COMMENTS, *text) && !blank_span(text); text++)
        if (length < FIELD_SIZE - 1)
            field[length++] = *text;
    field[length] = '\0';
    return text;
}

static size_t dash_length(const char *text)
{
    static const char *const dashes[] = {"-", "\u2013", "\u2014", "..", "to "};

    for (size_t i = 0; *text && i < ARRAY_SIZE(dashes); i++)
        if (strncasecmp(text, dashes[i], strlen(dashes[i])) == 0)
            return strlen(dashes[i]);
    return 0;
}

/* Closes up "A - B" and "A /24", which would else be read as A alone. Returns what follows. */
static const char *entry_copy(const char *text, char entry[2 * FIELD_SIZE])
{
    const char *rest = field_copy(text, entry);
    size_t length = strlen(entry);
    char second[FIELD_SIZE];

    if (length && (entry[length - 1] == '-' || entry[length - 1] == '/'))
        return field_copy(skip(rest, ""), entry + length);

    const char *joint = skip(rest, "");
    const size_t joint_length = *joint == '/' ? 1 : dash_length(joint);
    if (!length || !joint_length)
        return rest;

    const char *end = field_copy(skip(joint + joint_length, ""), second);
    const bool number = *second && !second[strspn(second, "0123456789")];
    /* Between tabs, a dash is an empty column. */
    if (!resembles_address(second) && (!number || *rest == '\t'))
        return rest;
    entry[length++] = *joint == '/' ? '/' : '-';
    memcpy(entry + length, second, strlen(second) + 1);
    return end;
}

static bool starts_with_address(const char *text)
{
    char field[FIELD_SIZE];

    field_copy(skip(text, QUOTES SEPARATORS), field);
    return strpbrk(field, ".:") && resembles_address(field);
}

enum result list_read_text(struct line_reader *reader, struct ranges *out)
{
    size_t titles = 0;
    bool warned = false;

    for (const char *line; (line = line_reader_next(reader));) {
        char entry[2 * FIELD_SIZE];

        if (strchr(COMMENTS, *skip(line, QUOTES SEPARATORS)))
            continue;

        const char *rest = entry_copy(skip(line, QUOTES), entry);
        if (!out->count && !resembles_address(entry) && strcmp(entry, "::") != 0) {
            if (++titles > MAX_TITLE_LINES)
                break;
            continue;
        }
        if (!*entry)
            return BAD_INPUT("the first field is empty; put an address there, or remove the line");
        TRY(list_append(out, entry));
        if (!warned && starts_with_address(rest)) {
            warning("%s:%zu: only the first address of a line counts; write one a line, a range "
                    "as FIRST-LAST and a network as ADDRESS/LENGTH",
                    reader->name, reader->number);
            warned = true;
        }
    }
    if (reader->result == RESULT_OK && titles && !out->count)
        return BAD_INPUT("no entry up to here; start each line with an address, a prefix or a "
                         "range");
    return RESULT_OK;
}

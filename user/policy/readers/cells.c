#include "policy/readers/cells.h"

#include <ctype.h>
#include <string.h>

#include "policy/text/quantity.h"
#include "policy/text/words.h"

#define DELIMITERS "\t|;,"

char delimiter_of(const char *line)
{
    size_t counts[sizeof(DELIMITERS) - 1] = {0};
    size_t best = 0;
    bool quoted = false;

    for (line += blank_span(line); *line; line++) {
        const char *delimiter = strchr(DELIMITERS, *line);

        quoted ^= *line == '"';
        /* One that ends the line parts nothing. */
        if (delimiter && !quoted && line[1 + blank_span(line + 1)])
            counts[delimiter - DELIMITERS]++;
    }
    for (size_t i = 1; i < sizeof(DELIMITERS) - 1; i++)
        if (counts[i] > counts[best])
            best = i;
    return (char)(counts[best] ? DELIMITERS[best] : BLANKS);
}

char *cell_unquote(char *text)
{
    const char quote = *text;
    char *out = text;

    for (text++; *text; text++) {
        if (*text == quote && *++text != quote) {
            *out = '\0';
            return text;
        }
        *out++ = *text;
    }
    *out = '\0';
    return NULL;
}

static char *cell_end(char *text, char delimiter)
{
    return delimiter == BLANKS ? text + strcspn(text, " \t") : strchrnul(text, delimiter);
}

char *cell_trim(char *text)
{
    char *end = text + strlen(text);

    while (end > text && isspace((unsigned char)end[-1]))
        end--;
    if (end - text >= 2 && blank_span(end - 2) >= 2)
        end -= 2;
    *end = '\0';
    return text + blank_span(text);
}

void cells_split(char *line, char delimiter, struct cells *cells)
{
    cells->count = 0;
    cells->unclosed = false;
    for (size_t column = 0; line && column < MAX_COLUMNS; column++) {
        char *cell = line + strspn(line, delimiter == '\t' ? " " : " \t");
        char *end = cell_end(cell, delimiter);

        /* A name may start with an apostrophe. */
        if (*cell == '"' || (*cell == '\'' && end > cell + 1 && end[-1] == '\'')) {
            end = cell_unquote(cell);
            cells->unclosed = !end;
            end = end ? cell_end(end, delimiter) : cell + strlen(cell);
        }
        line = *end ? end + 1 : NULL;
        *end = '\0';
        cells->items[column] = cell_trim(cell);
        if (*cells->items[column])
            cells->count = column + 1;
    }
}

const char *cell_at(const struct cells *cells, size_t column)
{
    return column < cells->count ? cells->items[column] : "";
}

static const char *next_letter(const char *text)
{
    while (*text && isascii(*text) && !isalnum(*text))
        text++;
    return text;
}

bool heading_is(const char *heading, const char *name)
{
    for (;; heading++, name++) {
        heading = next_letter(heading);
        name = next_letter(name);
        if (tolower((unsigned char)*heading) != tolower((unsigned char)*name))
            return false;
        if (!*heading)
            return true;
    }
}

bool heading_among(const char *heading, const char *const names[])
{
    while (*names && !heading_is(heading, *names))
        names++;
    return *names;
}

size_t column_find(const struct cells *header, const char *name)
{
    uint32_t number = 0;

    if (integer_parse(name, MAX_COLUMNS, &number))
        return number ? number - 1 : NO_COLUMN;
    for (size_t i = 0; i < header->count; i++)
        if (strcmp(header->items[i], name) == 0)
            return i;
    for (size_t i = 0; i < header->count && *next_letter(name); i++)
        if (heading_is(header->items[i], name))
            return i;
    return NO_COLUMN;
}

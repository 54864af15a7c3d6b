#include "policy/key_header.h"

#include <ctype.h>
#include <string.h>

#include "util/memory.h"

enum {
    MAX_NAME_LENGTH = 23
};

static const char *const key_headings[] = {
    "key", "apikey", "xapikey", "accesskey", "token", "apitoken", "accesstoken", "authtoken", NULL,
};

static const char *const secret_words[] = {
    "key",         "apikey",   "token",  "secret", "credential",
    "credentials", "password", "passwd", "bearer", NULL,
};

/* The best first. */
static const char *const label_headings[] = {
    "label",     "customer", "customername", "client",   "company",     "account",    "tenant",
    "name",      "owner",    "user",         "username", "email",       "customerid", "clientid",
    "accountid", "userid",   "id",           "comment",  "description", NULL,
};

bool is_key_heading(const char *text)
{
    return heading_among(text, key_headings);
}

bool is_name(const char *text)
{
    return !strpbrk(text, "0123456789") && (strlen(text) <= MAX_NAME_LENGTH || strchr(text, ' '));
}

bool are_names(const struct cells *cells)
{
    for (size_t i = 0; i < cells->count; i++)
        if (!is_name(cells->items[i]))
            return false;
    return true;
}

/* Words are parted by punctuation or a capital. "key_value" has one, and "Turkey" has none. */
static bool has_word(const char *heading, const char *const words[], bool as_last)
{
    bool found = false;

    while (*heading && (as_last || !found)) {
        char word[MAX_NAME_LENGTH + 1];
        size_t length = 0;

        while (isalpha((unsigned char)heading[length]) &&
               !(length && isupper(heading[length]) && islower(heading[length - 1])))
            length++;
        snprintf(word, sizeof(word), "%.*s", (int)length, heading);
        found = length ? heading_among(word, words) : found;
        heading += length ?: 1;
    }
    return found;
}

bool puts_secret_later(const struct cells *cells)
{
    const bool known =
        heading_among(cell_at(cells, 0), label_headings) || is_key_heading(cell_at(cells, 0));

    for (size_t i = 1; known && i < cells->count; i++)
        if (is_name(cells->items[i]) && has_word(cells->items[i], secret_words, false))
            return true;
    return false;
}

enum header_odds header_odds(const struct cells *cells)
{
    const char *first = cell_at(cells, 0);

    for (size_t i = 1; i < cells->count; i++) {
        const char *cell = cells->items[i];

        if (is_name(cell) && (is_name(first) || !strchr(cell, ' ')) &&
            has_word(cell, secret_words, false))
            return HEADER_LIKELY;
    }
    if (!is_name(first))
        return HEADER_UNLIKELY;
    return strpbrk(first, "_-") && !strchr(first, ' ') && !has_word(first, label_headings, false)
               ? HEADER_POSSIBLE
               : HEADER_LIKELY;
}

static size_t key_column_find(const struct cells *header)
{
    size_t found = NO_COLUMN;

    for (size_t i = 0; i < header->count; i++) {
        if (!is_key_heading(header->items[i]) && !has_word(header->items[i], secret_words, true))
            continue;
        if (found != NO_COLUMN)
            return NO_COLUMN;
        found = i;
    }
    if (found == NO_COLUMN || (found && !is_name(header->items[0])))
        return NO_COLUMN;
    /* "licence_key,customer" is the layout of a file with no header. */
    if (is_key_heading(header->items[found]) ||
        (!found && header->count == 2 && is_name(header->items[0]) &&
         heading_among(header->items[1], label_headings)))
        return found;
    return NO_COLUMN;
}

static void label_column_find(const struct cells *header, struct key_columns *columns)
{
    const size_t beside = !columns->key ? 1 : header->count == 2 ? 0 : NO_COLUMN;

    columns->label = has_word(cell_at(header, beside), secret_words, false) ? NO_COLUMN : beside;
    columns->label_is_named = heading_among(cell_at(header, beside), label_headings);
    /* After keys in the first column come their labels, whatever else the file holds. */
    if (!columns->key && columns->label != NO_COLUMN)
        return;
    for (const char *const *name = label_headings; *name; name++) {
        const size_t column = column_find(header, *name);

        if (column != NO_COLUMN && column != columns->key) {
            columns->label = column;
            columns->label_is_named = true;
            return;
        }
    }
}

bool key_columns_find(const struct cells *header, const struct selection *selection,
                      struct key_columns *columns)
{
    columns->width = header->count;
    columns->key = selection->columns.count ? column_find(header, selection->columns.items[0])
                                            : key_column_find(header);
    if (columns->key >= header->count)
        return false;
    for (size_t i = 0; i < selection->condition_count; i++) {
        columns->conditions[i] = column_find(header, selection->conditions[i].name);
        if (columns->conditions[i] == NO_COLUMN)
            return false;
    }
    if (!selection->label) {
        label_column_find(header, columns);
        return true;
    }
    columns->label = column_find(header, selection->label);
    columns->label_is_named = true;
    return columns->label != NO_COLUMN;
}

char *key_choices(const struct cells *cells)
{
    CLEANUP(words_free) struct words choices = {0};

    for (size_t i = 0; i < cells->count; i++) {
        AUTO_FREE char *number = format_text("%zu", i + 1);

        choices_add(&choices, are_names(cells) ? cells->items[i] : number);
    }
    return choices_text(&choices);
}

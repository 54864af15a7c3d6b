#include "policy/key_row.h"

#include <ctype.h>
#include <string.h>

#include "policy/keyword.h"
#include "policy/words.h"
#include "util/memory.h"

#define SEPARATORS ",;"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

/* Longer than a word of a title, and shorter than a key that is fit to be a secret. */
enum {
    MAX_WORD_LENGTH = 15
};

static char *skip(char *text, const char *characters)
{
    for (;;) {
        text += blank_span(text);
        if (!*text || !strchr(characters, *text))
            return text;
        text++;
    }
}

/* Cuts the blanks and `characters` at the end of `text`. */
static void trim(char *text, const char *characters)
{
    char *end = text;

    while (*(text = skip(text, characters)))
        end = ++text;
    *end = '\0';
}

/* Unquotes in place, with a doubled quote as one. Returns what follows, or NULL if unclosed. */
static char *unquote(char *text)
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
    return NULL;
}

static bool is_quote(char character)
{
    return character == '"' || character == '\'';
}

static bool ends_field(const char *text)
{
    return strchr(SEPARATORS, *text) || blank_span(text);
}

/* "Shop #12" is a label, and "Shop # since May" has a comment. */
static void cut_comment(char *label)
{
    for (char *at = label; (at = strchr(at, '#')); at++) {
        if (at == label || (isspace((unsigned char)at[-1]) && ends_field(at + 1))) {
            *at = '\0';
            return;
        }
    }
}

static enum result label_take(char *text, const char **label)
{
    /* A name may start with an apostrophe. */
    const bool quoted = *text == '"' || (*text == '\'' && strchr(text + 1, '\''));

    if (quoted && !unquote(text))
        return BAD_INPUT("the label's quote is not closed on this line; close it");
    if (!quoted)
        cut_comment(text);
    trim(text, quoted ? "" : SEPARATORS);
    *label = skip(text, "");
    return RESULT_OK;
}

enum result key_row_split(char *line, struct key_row *row)
{
    char *key = skip(line, "");
    char *end = key;

    *row = (struct key_row){"", ""};
    if (strchr("#", *skip(line, "\"" SEPARATORS)))
        return RESULT_OK;
    if (is_quote(*key)) {
        end = unquote(key);
        if (!end || !ends_field(end))
            return BAD_INPUT("the quotes do not enclose the whole key; correct or remove them");
    }
    while (!ends_field(end))
        end++;

    char *label = skip(end, SEPARATORS);
    *end = '\0';
    trim(key, "");
    row->key = skip(key, "");
    return label_take(label, &row->label);
}

/* Compares letters alone, so that "API key", "api_key" and "X-Api-Key:" are all alike. */
static bool names_key_column(const char *text, size_t length)
{
    static const char *const names[] = {
        "key",   "keys",   "apikey",   "apikeys",     "xapikey", "accesskey",
        "token", "tokens", "apitoken", "accesstoken", "secret",  "apisecret",
    };
    char letters[MAX_WORD_LENGTH + 1] = "";
    size_t count = 0;

    for (size_t i = 0; i < length; i++) {
        if (strchr(" _-:\"", text[i]))
            continue;
        if (count == MAX_WORD_LENGTH)
            return false;
        letters[count++] = text[i];
    }
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (keyword_is(letters, names[i]))
            return true;
    return false;
}

static bool has_alphanumeric(const char *text)
{
    while (*text && !isalnum((unsigned char)*text) && isascii(*text))
        text++;
    return *text;
}

bool key_row_is_header(struct key_row row)
{
    return names_key_column(row.key, strlen(row.key)) || keyword_is(row.key, "api") ||
           keyword_is(row.key, "sep=") || (*row.key && !has_alphanumeric(row.key));
}

/* In one case but for its first letter, and short: nothing that a key generator makes. */
static bool is_word(const char *text)
{
    const size_t length = strcspn(text, ":");
    size_t capitals = 0;

    for (size_t i = 0; i < length; i++) {
        if (isascii(text[i]) && !isalpha(text[i]))
            return false;
        capitals += i && isupper((unsigned char)text[i]);
    }
    return length > 1 && length <= MAX_WORD_LENGTH && strlen(text + length) <= 1 &&
           (!capitals || !strpbrk(text, LOWER_CASE));
}

bool key_row_is_title(struct key_row row)
{
    static const char *const subjects[] = {"keys", "tokens", "customers", "clients", "label"};

    if (strchr(row.key, ' '))
        return true;
    if (!is_word(row.key))
        return false;
    if (!islower((unsigned char)*row.key))
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(subjects); i++)
        if (keyword_is(row.key, subjects[i]) || strcasestr(row.label, subjects[i]))
            return true;
    return false;
}

bool key_row_puts_key_later(struct key_row row)
{
    if (strpbrk(row.key, "0123456789"))
        return false;
    for (const char *column = row.label; *column; column += *column != '\0') {
        const size_t length = strcspn(column, "\t" SEPARATORS);
        const char *word = memrchr(column, ' ', length);
        const size_t word_length = word ? (size_t)(column + length - word) : length;

        /* In the plural it ends a title: "Our API keys". */
        if (length && tolower((unsigned char)column[length - 1]) != 's' &&
            names_key_column(column + length - word_length, word_length))
            return true;
        column += length;
    }
    return false;
}

#include "policy/key_row.h"

#include <ctype.h>
#include <string.h>

#include "policy/keyword.h"
#include "policy/words.h"
#include "util/memory.h"

#define SEPARATORS ",;"
#define DELIMITERS SEPARATORS "\t"
#define DIGITS     "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

/* Longer than a word of a title, and shorter than a key that is fit to be a secret. */
enum {
    MAX_WORD_LENGTH = 15
};

static const char *const key_headings[] = {
    "key", "apikey", "xapikey", "accesskey", "token", "apitoken", "accesstoken", "authtoken", NULL,
};

static const char *const label_headings[] = {
    "label", "name", "customer", "customername", "client",  "company", "account",
    "owner", "user", "email",    "description",  "comment", NULL,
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

static enum result label_take(char *text, char delimiter, const char **label)
{
    /* A name may start with an apostrophe. */
    const bool quoted = *text == '"' || (*text == '\'' && strchr(text + 1, '\''));

    if (quoted && !unquote(text))
        return BAD_INPUT("the label's quote is not closed on this line; close it");
    if (!quoted) {
        *strchrnul(text, delimiter) = '\0';
        cut_comment(text);
    }
    trim(text, quoted ? "" : SEPARATORS);
    *label = skip(text, "");
    return RESULT_OK;
}

enum result key_row_split(char *line, char delimiter, struct key_row *row)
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

    char *column = delimiter ? strchr(end, delimiter) : NULL;
    char *label = column ? column + 1 + strspn(column + 1, " ") : skip(end, SEPARATORS);
    *end = '\0';
    trim(key, "");
    row->key = skip(key, "");
    return label_take(label, delimiter, &row->label);
}

char wide_table_delimiter(const char *line)
{
    const char *first = strpbrk(line, DELIMITERS);

    if (!first || !strchr(first + 1, *first))
        return '\0';
    return *first;
}

/* Compares letters alone, so that "API key", "api_key" and "X-Api-Key:" are all alike. */
static bool is_one_of(const char *text, size_t length, const char *const names[])
{
    char letters[MAX_WORD_LENGTH + 1] = "";
    size_t count = 0;

    for (size_t i = 0; i < length; i++) {
        if (strchr(" _-:\"'", text[i]))
            continue;
        if (count == MAX_WORD_LENGTH)
            return false;
        letters[count++] = text[i];
    }
    while (*names && !keyword_is(letters, *names))
        names++;
    return *names;
}

static bool has_alphanumeric(const char *text)
{
    while (*text && !isalnum((unsigned char)*text) && isascii(*text))
        text++;
    return *text;
}

bool key_row_is_header(struct key_row row)
{
    static const char *const others[] = {"keys", "apikeys", "tokens", "apitokens",
                                         "api",  "sep=",    NULL};
    const size_t length = strlen(row.key);

    return is_one_of(row.key, length, key_headings) || is_one_of(row.key, length, others) ||
           (length && !has_alphanumeric(row.key)) || strncmp(row.key, "```", 3) == 0;
}

/* Short, and in one case but for its first letter: nothing that a key generator makes. */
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

enum title_odds key_row_title_odds(struct key_row row)
{
    static const char *const subjects[] = {"keys", "tokens", "customers", "clients"};

    if (strchr(row.key, ' '))
        return TITLE_LIKELY;
    if (!strpbrk(row.key, DIGITS) && strlen(row.key) <= MAX_WORD_LENGTH &&
        is_one_of(row.label, strcspn(row.label, DELIMITERS), label_headings))
        return TITLE_CERTAIN;
    if (!is_word(row.key))
        return TITLE_UNLIKELY;
    for (size_t i = 0; i < ARRAY_SIZE(subjects); i++)
        if (keyword_is(row.key, subjects[i]) || strcasestr(row.label, subjects[i]))
            return TITLE_CERTAIN;
    if (strpbrk(row.key, LOWER_CASE))
        return islower((unsigned char)*row.key) ? TITLE_UNLIKELY : TITLE_LIKELY;
    return *row.label && !strpbrk(row.label, LOWER_CASE) ? TITLE_LIKELY : TITLE_UNLIKELY;
}

bool header_puts_keys_later(const char *line)
{
    const char *delimiters = strpbrk(line, DELIMITERS) ? DELIMITERS : " ";
    size_t length = strcspn(line, delimiters);

    if (strcspn(line, DIGITS) < length || length > 2 * (size_t)MAX_WORD_LENGTH)
        return false;
    while (line[length]) {
        line += length + 1;
        length = strcspn(line, delimiters);
        if (is_one_of(line, length, key_headings))
            return true;
    }
    return false;
}

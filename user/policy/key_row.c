#include "policy/key_row.h"

#include <ctype.h>
#include <string.h>

#include "policy/cells.h"
#include "policy/key_file.h"
#include "policy/keys.h"
#include "util/memory.h"

#define SEPARATORS ",;"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

enum {
    MAX_WORD_LENGTH = 15,  /* of a title; a key that is fit to be a secret is longer */
    MIN_SECRET_LENGTH = 8, /* a shorter key may well be part of a label by chance */
    MIN_RANDOM_CHANGES = 3,
    UUID_LENGTH = 36,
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

static bool is_quote(char character)
{
    return character == '"' || character == '\'';
}

static bool ends_field(const char *text)
{
    return strchr(SEPARATORS, *text) || blank_span(text);
}

/* "Shop #12" is a label, and "Shop # since May" has a comment, which this returns. */
static const char *cut_comment(char *label)
{
    for (char *at = label; (at = strchr(at, '#')); at++) {
        if (at == label || (isspace((unsigned char)at[-1]) && ends_field(at + 1))) {
            *at = '\0';
            trim(at + 1, SEPARATORS);
            return at + 1;
        }
    }
    return "";
}

static enum result label_take(char *text, struct key_row *row)
{
    /* A name may start with an apostrophe. */
    const bool quoted = *text == '"' || (*text == '\'' && strchr(text + 1, '\''));

    if (quoted && !cell_unquote(text))
        return BAD_INPUT("the label's quote is not closed on this line; close it");
    if (!quoted)
        row->comment = cut_comment(text);
    trim(text, quoted ? "" : SEPARATORS);
    row->label = skip(text, "");
    return RESULT_OK;
}

enum result key_row_split(char *line, struct key_row *row)
{
    char *key = skip(line, "");
    char *end = key;

    *row = (struct key_row){"", "", ""};
    if (is_quote(*key)) {
        end = cell_unquote(key);
        if (!end || !ends_field(end))
            return BAD_INPUT("the quotes do not enclose the whole key; correct or remove them");
    }
    while (!ends_field(end))
        end++;

    char *label = skip(end, SEPARATORS);
    *end = '\0';
    trim(key, "");
    row->key = skip(key, "");
    return label_take(label, row);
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

bool key_row_is_title(struct key_row row)
{
    if (strchr(row.key, ' '))
        return true;
    if (!is_word(row.key) || islower((unsigned char)*row.key))
        return false;
    return strpbrk(row.key, LOWER_CASE) || (*row.label && !strpbrk(row.label, LOWER_CASE));
}

static bool is_uuid(const char *text)
{
    int length = 0;

    (void)sscanf(text,
                 "%*8[0-9a-fA-F]-%*4[0-9a-fA-F]-%*4[0-9a-fA-F]-%*4[0-9a-fA-F]-%*12[0-9a-fA-F]%n",
                 &length);
    return length == UUID_LENGTH && !text[length];
}

bool key_row_looks_swapped(struct key_row row)
{
    const bool weak = strlen(row.key) < MIN_SECRET_LENGTH;
    size_t run = 0, changes = 0;

    /* An id is shorter than its secret, unless it is a UUID. */
    if (strchr(row.label, ' ') || strstr(row.label, row.key) ||
        (strlen(row.label) <= strlen(row.key) && !is_uuid(row.key)))
        return false;
    /* Letters and digits by turns, as in no name. */
    for (const char *at = row.label; *at; at++) {
        if (!isalnum((unsigned char)*at) && *at != '-')
            run = changes = 0;
        else if (run++ && *at != '-' && at[-1] != '-')
            changes += !isdigit((unsigned char)*at) != !isdigit((unsigned char)at[-1]);
        if ((run > MAX_WORD_LENGTH || (weak && strlen(row.label) > MIN_SECRET_LENGTH)) &&
            changes >= MIN_RANDOM_CHANGES)
            return true;
    }
    return false;
}

static enum result key_check(const char *key)
{
    if (!*key)
        return BAD_INPUT("the first field is empty; put a key there, or remove the line");
    if (strlen(key) > KEY_MAX_LENGTH)
        return BAD_INPUT("the key is over %d characters; write one key a line", KEY_MAX_LENGTH);
    for (; *key; key++)
        if (!isascii(*key) || !isgraph(*key) || *key == '"')
            return BAD_INPUT("the key holds a blank, a quote or a character that is not printable "
                             "ASCII; correct it, or start a comment with '#'");
    return RESULT_OK;
}

static bool label_reveals_key(struct key_row row)
{
    return strcmp(row.label, row.key) == 0 ||
           (strlen(row.key) >= MIN_SECRET_LENGTH && strstr(row.label, row.key));
}

enum result key_row_add(struct key_list *list, struct key_row row)
{
    TRY(key_check(row.key));
    if (list->count >= POLICY_MAX_ENTRIES)
        return BAD_INPUT("the file has over %d keys; shorten it", POLICY_MAX_ENTRIES);

    struct api_key key = {.digest = key_digest(row.key, strlen(row.key))};

    if (!label_reveals_key(row))
        key_label_set(&key, row.label, row.comment);
    APPEND(list->keys, list->count, key);
    return RESULT_OK;
}

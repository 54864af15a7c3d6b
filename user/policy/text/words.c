#include "policy/text/words.h"

#include <ctype.h>
#include <string.h>

#include "util/memory.h"
#include "xdplimit/base.h"

bool keyword_is(const char *word, const char *keyword)
{
    return word && strcasecmp(word, keyword) == 0;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, substitutions and swaps of neighbours. Both are under XL_NAME_SIZE. */
static size_t edit_distance(const char *a, const char *b)
{
    const size_t rows = strlen(a);
    const size_t columns = strlen(b);
    size_t cost[XL_NAME_SIZE][XL_NAME_SIZE] = {0};

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = xl_min(xl_min(cost[i - 1][j], cost[i][j - 1]) + 1,
                                cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                cost[i][j] = xl_min(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    const size_t length = strlen(suggestion->word);

    if (length >= XL_NAME_SIZE || strlen(candidate) >= XL_NAME_SIZE)
        return;

    const size_t distance = edit_distance(suggestion->word, candidate);
    const size_t shared = xl_min(length, strlen(candidate));
    const bool abbreviates = shared >= 4 && strncasecmp(suggestion->word, candidate, shared) == 0;
    const bool close = distance <= (length > 5 ? 2 : 1) || abbreviates;

    if (close && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

enum result keyword_choose(const char *word, const char *what, const char *const keywords[],
                           size_t count, size_t *index)
{
    struct suggestion suggestion = {.word = word};

    for (*index = 0; *index < count; ++*index)
        if (keyword_is(word, keywords[*index]))
            return RESULT_OK;
    for (size_t i = 0; i < count; i++)
        suggestion_offer(&suggestion, keywords[i]);
    if (suggestion.best)
        return BAD_INPUT("unknown %s '%s'; did you mean '%s'?", what, word, suggestion.best);

    error_set("unknown %s '%.60s'; use %s", what, word, keywords[0]);
    for (size_t i = 1; i < count; i++)
        error_set("%s%s%s", error_message(), i + 1 < count ? ", " : " or ", keywords[i]);
    return RESULT_BAD_INPUT;
}

size_t blank_span(const char *text)
{
    const unsigned char *at = (const unsigned char *)text;

    for (;;) {
        if (isspace(*at))
            at++;
        else if (at[0] == 0xc2 && at[1] == 0xa0)
            at += 2;
        else
            return (const char *)at - text;
    }
}

void words_append(struct words *words, const char *word)
{
    char *copy = allocate(strlen(word) + 1, 1);

    memcpy(copy, word, strlen(word) + 1);
    APPEND(words->items, words->count, copy);
}

static bool ends_word(const char *text)
{
    return !*text || *text == '#' || *text == ',' || blank_span(text);
}

static bool is_quote(char character)
{
    return character == '"' || character == '\'';
}

/* Copies the word that starts at `*text` with a quote, and moves past it. */
static enum result unquote(const char **text, char *word)
{
    const char quote = **text;
    const char *at = *text + 1;

    for (; *at != quote; at++) {
        if (!*at)
            return BAD_INPUT("the quote in %.60s is never closed; add the closing %c", *text,
                             quote);
        if (*at == '\\' && (at[1] == quote || at[1] == '\\'))
            at++;
        *word++ = *at;
    }
    if (!ends_word(at + 1))
        return BAD_INPUT("text follows the closing quote in %.60s; quote the whole word", *text);
    *word = '\0';
    *text = at + 1;
    return RESULT_OK;
}

static enum result split(struct words *words, const char *text, bool is_argument)
{
    AUTO_FREE char *word = allocate(strlen(text) + 1, 1);
    const char *start = text;

    for (text += blank_span(text); *text; text += blank_span(text)) {
        size_t length = 0;

        if (*text == '#' && (!is_argument || (text > start && text[-1] != ',')))
            break;
        /* A quote opens a word, or the value in NAME="a b". */
        while (!is_quote(*text) || (length && word[length - 1] != '=')) {
            word[length++] = *text++;
            if (word[0] == ',' || (ends_word(text) && !(is_argument && *text == '#')))
                break;
        }
        word[length] = '\0';
        if (is_quote(*text) && word[0] != ',')
            TRY(unquote(&text, word + length));
        words_append(words, word);
    }
    return RESULT_OK;
}

enum result words_split(struct words *words, const char *text)
{
    return split(words, text, false);
}

enum result words_split_argument(struct words *words, const char *text)
{
    return split(words, text, true);
}

void words_free(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct words){0};
}

const char *words_peek(const struct words *words)
{
    return words->next < words->count ? words->items[words->next] : NULL;
}

const char *words_take(struct words *words)
{
    return words->next < words->count ? words->items[words->next++] : NULL;
}

bool words_accept(struct words *words, const char *keyword)
{
    return keyword_is(words_peek(words), keyword) && words_take(words);
}

enum result words_need(struct words *words, const char *what, const char **word)
{
    *word = words_take(words);
    if (!*word)
        return BAD_INPUT("nothing follows '%.60s'; add %s",
                         words->count ? words->items[words->count - 1] : "", what);
    return RESULT_OK;
}

enum result words_end(const struct words *words, const char *usage)
{
    if (words_peek(words))
        return BAD_INPUT("unexpected '%.60s'; write '%s'", words_peek(words), usage);
    return RESULT_OK;
}

void word_print(const char *word, FILE *out)
{
    const char *at = word;

    while (!ends_word(at) && !is_quote(*at))
        at++;
    if (*word && !*at) {
        fputs(word, out);
        return;
    }
    fputc('"', out);
    for (at = word; *at; at++) {
        if (*at == '"' || *at == '\\')
            fputc('\\', out);
        fputc(*at, out);
    }
    fputc('"', out);
}

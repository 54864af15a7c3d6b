#include "policy/text/keyword.h"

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

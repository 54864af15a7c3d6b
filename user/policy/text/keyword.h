/* Recognising keywords in any case, and guessing which one a mistyped word was meant to be. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "util/error.h"

/* `word` may be NULL. */
bool keyword_is(const char *word, const char *keyword);

/* Start with the word alone, then offer each candidate. */
struct suggestion {
    const char *word;
    const char *best; /* NULL while nothing is close */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

/* Finds `word` among `keywords`, or fails with a guess or the choices. `what` is like "guard". */
enum result keyword_choose(const char *word, const char *what, const char *const keywords[],
                           size_t count, size_t *index);

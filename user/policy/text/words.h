/* A statement as words, and the keywords among them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "util/error.h"

/* Recognising keywords in any case, and guessing which one a mistyped word was meant to be. */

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

/* A statement cut into words, and a cursor over them. A comma is a word of its own. */

struct words {
    char **items;
    size_t count;
    size_t next;
};

/* Appends the words of `text`, up to a `#`. Quotes keep a word whole. */
enum result words_split(struct words *words, const char *text);

/* The same where a shell has taken the quotes off: only after a blank is `#` a comment. */
enum result words_split_argument(struct words *words, const char *text);

/* Appends one word, whatever it holds. */
void words_append(struct words *words, const char *word);

void words_free(struct words *words);

/* These give NULL at the end. */
const char *words_peek(const struct words *words);
const char *words_take(struct words *words);

/* Takes the next word if it is `keyword`. */
bool words_accept(struct words *words, const char *keyword);

/* Takes the next word, or says that the one before it needs `what`. */
enum result words_need(struct words *words, const char *what, const char **word);

/* Fails if a word is left. `usage` is the form of the whole statement. */
enum result words_end(const struct words *words, const char *usage);

/* Prints `word` so that words_split() gives it back. */
void word_print(const char *word, FILE *out);

/* The bytes of white space at the start of `text`, counting the no-break space of web pages. */
size_t blank_span(const char *text);

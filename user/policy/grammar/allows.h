/*
 * Scoped allows: "allow [ENTRY...] MATCH...". Those that name sources for the same match are kept
 * as one. Each takes the place of a rule.
 */
#pragma once

#include "policy/model/policy.h"
#include "policy/text/words.h"

/* Whether the words that follow "allow" have a match. */
bool allow_is_scoped(const struct words *words);

enum result allows_add(struct policy *policy, struct words *words, size_t *index);
enum result allows_remove(struct policy *policy, struct words *words);

/* Warns of each that names an address in `range`, for whoever has removed that with no match. */
void allows_warn_of_remainder(const struct policy *policy, struct range range);

/* Prints a line for each that `other` lacks. */
void allows_print(const struct policy *policy, const struct policy *other, const char *margin,
                  FILE *out);

/* The statement `nat64`. */
#pragma once

#include "policy/policy.h"
#include "policy/words.h"

/* These read the words after "nat64". */
enum result nat64_add(struct policy *policy, struct words *words);
enum result nat64_remove(struct policy *policy, struct words *words);

/* Prints, after `margin`, the statements of `policy` that `other` lacks. `other` may be NULL. */
void nat64_print(const struct policy *policy, const struct policy *other, const char *margin,
                 FILE *out);

/* The lists of names that match requests: routes and methods. */
#pragma once

#include "policy/model/policy.h"
#include "policy/text/words.h"

enum result routes_parse(struct words *words, struct name_match *match);
enum result methods_parse(struct words *words, struct name_match *match);

/* `name` is in the list's own case, or "" for a request that has none. */
bool names_take(const struct name_match *match, const char *name);

/* Whether some request could match both. */
bool names_meet(const struct name_match *a, const struct name_match *b);

void names_print(const char *keyword, const struct name_match *match, FILE *out);

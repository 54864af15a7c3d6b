/* The last policy that was applied from a file, for a boot that finds the file bad. */
#pragma once

#include "policy/policy.h"

/* The limiter's note of what was wrong with the file, while such a copy stands in for it. */
#define FALLBACK_NOTE "fallback"

/* Where the copy of that file is, or would be. NULL if there can be none. The caller frees it. */
char *fallback_path(const char *file);

/* Whether a boot reads this file, as far as can be told. */
bool fallback_is_kept(const char *file);

/* It needs no other policy file, but reads lists and keys from theirs. The caller frees it. */
char *fallback_text(const struct policy *policy);

/* A failure is a warning, as the policy is in force by then. */
void fallback_keep(const char *file, const char *text);

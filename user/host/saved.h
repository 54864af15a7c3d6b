/*
 * The policy file that is applied at boot, and the fallback: a copy of the last policy that was
 * applied from a file, for a boot that finds the file bad.
 */
#pragma once

#include "host/files.h"
#include "policy/model/policy.h"

/* Whether the file has the same statements, interfaces and size, however it is laid out. */
bool policy_is_saved(const struct policy *policy, uint32_t default_sources);

/*
 * Replaces the file in one step, with its comments, and keeps the one before as policy.conf.bak.
 * Included files are neither written nor copied into it.
 * Refuses a policy that could not be read back, and warns of what the next boot may lack.
 */
enum result policy_save(struct policy *policy, uint32_t default_sources, bool *changed);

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

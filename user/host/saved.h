/* The policy file that is applied at boot. */
#pragma once

#include "policy/policy.h"

#define SAVED_FOLDER "/etc/xdplimit"
#define SAVED_POLICY SAVED_FOLDER "/policy.conf"

/* Whether the file has the same statements, interfaces and size, however it is laid out. */
bool policy_is_saved(const struct policy *policy, uint32_t default_sources);

bool file_holds(const char *path, const char *text);

/*
 * Replaces the file in one step, with its comments, and keeps the one before as policy.conf.bak.
 * Included files are neither written nor copied into it.
 * Refuses a policy that could not be read back, and warns of what the next boot may lack.
 */
enum result policy_save(struct policy *policy, uint32_t default_sources, bool *changed);

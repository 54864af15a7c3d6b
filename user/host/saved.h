/* The policy file that is applied at boot. */
#pragma once

#include "policy/policy.h"

#define SAVED_FOLDER "/etc/xdplimit"
#define SAVED_POLICY SAVED_FOLDER "/policy.conf"

/* Whether the file has the same statements and interfaces, however it is laid out. */
bool policy_is_saved(const struct policy *policy);

/* Replaces the file in one step, and keeps the one before as policy.conf.bak. */
enum result policy_save(const struct policy *policy, bool *changed);

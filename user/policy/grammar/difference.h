/* What a change does to a policy, in its own statements. */
#pragma once

#include "policy/model/policy.h"

/*
 * Prints "- STATEMENT" and "+ STATEMENT" lines, and a line for each file whose entries differ.
 * Leaves out interfaces and `sources`. Returns whether the two differ; `out` may be NULL.
 */
bool policy_print_difference(const struct policy *before, const struct policy *after, FILE *out);

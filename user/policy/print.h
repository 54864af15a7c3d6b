/* A policy as the text that reads back as the same policy. */
#pragma once

#include <stdio.h>

#include "policy/policy.h"

/* The words after "limit NAME", with defaults left out. The caller frees them. */
char *rule_words(const struct rule *rule);

void policy_print(const struct policy *policy, FILE *out);

/*
 * Prints "- STATEMENT" and "+ STATEMENT" lines, and a line for each list file whose entries differ.
 * Leaves out interfaces. Returns whether the two differ; `out` may be NULL.
 */
bool policy_print_difference(const struct policy *before, const struct policy *after, FILE *out);

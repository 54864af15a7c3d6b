/* Which traffic is left to `otherwise` rules. */
#pragma once

#include "policy/model/policy.h"

/*
 * Whether `otherwise` rules still get what this rule matches: it says `also`, `stray` or
 * `automatic`, or it is a ceiling, `per total` with no match.
 */
bool rule_yields_to_otherwise(const struct rule *rule);

/* Whether it is an `otherwise` rule that only decides who may start talking. */
bool rule_spares_connections(const struct rule *rule);

/* Prints a line for each rule that, as of `after`, takes traffic from an `otherwise` rule. */
void policy_print_takeovers(const struct policy *before, const struct policy *after, FILE *out);

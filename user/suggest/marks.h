/* Searching, within one kind of traffic, for a mark that the flood has and calm traffic lacks. */
#pragma once

#include "suggest/observations.h"

/* What one rule matches of both. */
struct scope {
    struct rule rule;
    struct subset flood;
    struct subset calm;
};

/* Of `outer`, what `rule` takes. */
struct scope scope_within(struct arena *arena, const struct scope *outer, const struct rule *rule);

/* The same rule, with what `rule` takes left out of both subsets. */
struct scope scope_without(struct arena *arena, const struct scope *scope, const struct rule *rule);

/* The flood's rate, less the calm traffic that came along. */
double scope_excess(const struct scope *scope);

/*
 * Adds up to two matches to the scope's rule, so that it takes as much of the flood as it can, and
 * `tolerance` of calm traffic at most. False if it would take less than half of the excess.
 */
bool mark_find(struct arena *arena, const struct scope *scope, double tolerance, struct rule *rule);

/* Adds those matches that nearly all of the flood has, and that each halve the calm traffic. */
struct scope scope_narrow(struct arena *arena, struct scope scope);

/* The values that are set, of XL_PORTS. */
struct number_match numbers_where(struct arena *arena, const bool *is_set);
struct number_match one_number(struct arena *arena, uint16_t number);

/* Searching, within one kind of traffic, for a mark that the flood has and calm traffic lacks. */
#pragma once

#include "suggest/observations.h"

/*
 * Adds up to two matches to the scope's rule, so that it takes as much of the flood as it can, and
 * `tolerance` of calm traffic at most. False if it would take less than half of the excess.
 */
bool mark_find(struct arena *arena, const struct scope *scope, double tolerance, struct rule *rule);

/* Adds those matches that nearly all of the flood has, and that each halve the calm traffic. */
struct scope scope_narrow(struct arena *arena, struct scope scope);

/* Where a flood is aimed, so that its rule leaves other addresses alone. */
#pragma once

#include "suggest/evidence.h"
#include "suggest/marks.h"

/* Whether this host takes traffic for nothing else in that family, so that `to` would say nothing.
 */
bool is_sole_destination(const struct evidence *evidence, struct prefix address);

/* Adds the few addresses that nearly all of the excess goes to, or else the few prefixes. */
struct scope scope_at_victims(struct arena *arena, const struct evidence *evidence,
                              struct scope scope);

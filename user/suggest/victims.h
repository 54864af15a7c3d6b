/* Where a flood is aimed, so that its rule leaves other addresses alone. */
#pragma once

#include "suggest/evidence.h"
#include "suggest/marks.h"

/* Adds the few addresses that nearly all of the excess goes to, or else the few prefixes. */
struct scope scope_at_victims(struct arena *arena, const struct evidence *evidence,
                              struct scope scope);

/* Who is a regular. */
#pragma once

#include "kernel/load/limiter.h"
#include "policy/text/address.h"

/* Makes one of a source that was sending before any rule took note. */
void regular_add(const struct limiter *limiter, struct prefix source);

/* A first policy for this host, after the pattern of the examples. */
#pragma once

#include <stdio.h>

#include "kernel/load/limiter.h"

/* The limiter need not be loaded. If it is, limits are raised to suit the peaks that it has seen.
 */
enum result first_policy_print(const struct limiter *limiter, FILE *out);

/* Sizing the table of API keys from the policy, so that no listed key's spending is forgotten. */
#pragma once

#include "kernel/load/limiter.h"
#include "policy/policy.h"

/* How many entries the table should hold under `policy`, or 0 if it is large enough. */
uint64_t key_room_wanted(const struct limiter *limiter, const struct policy *policy);

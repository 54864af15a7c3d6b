/* A limiter as the policy file that would make it again. */
#pragma once

#include "kernel/load/limiter.h"
#include "policy/model/policy.h"

/* The policy's outline, with the current namespace's interfaces and any size but the default. */
enum result limiter_describe(const struct limiter *limiter, struct policy **policy);

/* False if the file that is applied at boot is another's: the default limiter runs beside this. */
bool limiter_may_save(const struct limiter *limiter);

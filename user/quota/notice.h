/* Telling the operator whose spending a change of policy takes out of force. */
#pragma once

#include "kernel/load/limiter.h"
#include "policy/model/policy.h"

/*
 * A line for each durable rule that `after` removes or redefines, and under which anything is spent
 * or credited; or "". Call it while `before` is in force. The caller frees the text.
 */
enum result retirement_notice(const struct limiter *limiter, const struct policy *before,
                              const struct policy *after, char **text);

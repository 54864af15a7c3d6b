/* What rules and customers are called, for reports that outlast a change of policy. */
#pragma once

#include "kernel/load/snapshot.h"

/*
 * Brings `names`, which may be zeroed, up to the policy in force. API keys may be very many,
 * so their labels are read only if asked for.
 */
enum result names_refresh(const struct limiter *limiter, bool labels, struct snapshot *names);

/* NULL if the rule is gone. What is no rule has a space in its name, which no rule can. */
const char *name_of_rule_id(const struct xl_policy *compiled, uint32_t id);

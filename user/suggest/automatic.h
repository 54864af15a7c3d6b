/* Putting advice in force, as automatic rules. */
#pragma once

#include "suggest/advice.h"

enum {
    MOST_AUTOMATIC_RULES = 8
};

/*
 * Adds the safe statements. One takes the place of an automatic rule with its match, or where there
 * are too many, of the one that ends first. It never touches a rule of the operator's.
 */
enum result automatic_rules_add(struct policy *policy, const struct advice *advice,
                                uint64_t duration_ms);

/* A new total knows no regulars, so it is told of the sources of calm traffic and the lifelines. */
void automatic_add_regulars(const struct limiter *limiter, const struct evidence *evidence);

/* Once the rules are in force: bans those that hold too much already, and closes their sockets at
 * that port. */
enum result automatic_evict_culprits(const struct limiter *limiter, const struct advice *advice);

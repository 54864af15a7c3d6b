/*
 * What was spent under a durable rule outlasts a change of policy that removes or redefines the
 * rule. It waits in the store, which `serve` puts back when the rule returns.
 */
#pragma once

#include "store/store.h"

struct retirement {
    const struct limiter *limiter;
    const struct xl_policy *previous;
    uint64_t rules; /* of `previous`: the durable ones whose budgets no rule inherits */
};

void retirement_begin(const struct limiter *limiter, const struct xl_policy *previous,
                      const struct xl_policy *next, struct retirement *retirement);

typedef void (*record_visitor)(const struct record *record, void *state);

/* The records of one of its rules. */
void retirement_visit(const struct retirement *retirement, const struct xl_rule *rule,
                      record_visitor visit, void *state);

/*
 * Writes them to the store of the limiter's last daemon, if it has had one. Call it once
 * nothing is charged under `previous` any more, and before the ledger is swept. It warns of a
 * failure, after which what the daemon last stored stands in.
 */
void retirement_store(const struct retirement *retirement);

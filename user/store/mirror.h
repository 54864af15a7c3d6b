/*
 * Copies what has changed in the ledger to the store. It reads the ledger itself, and so costs a
 * packet or a request nothing, and sees what commands and other servers have changed too.
 */
#pragma once

#include "store/store.h"

struct backup_counts {
    size_t bans;
    size_t budgets;
};

struct mirror {
    const struct limiter *limiter;
    const struct xl_policy *policy; /* which may have gone out of force */
    uint64_t budgets;               /* the rules to copy these of */
    uint64_t bans;
    size_t trifles; /* how many sources to keep that have sent one packet, and have room for more */

    struct stored_block *blocks; /* as last stored; NULL until the store has been looked at */
    uint64_t cluster_place;
    struct backup_counts counts; /* in the blocks that it has found changed */
};

/* If this fails, or the commit after it, call mirror_forget(). */
enum result mirror_pass(struct mirror *mirror, struct store *store);

/* Also for CLEANUP. */
void mirror_forget(struct mirror *mirror);

/* Whether a rule has left the policy in force, or counts afresh there. */
bool rule_is_retired(const struct limiter *limiter, const struct xl_policy *policy,
                     const struct xl_rule *rule);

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

    /* For each slot, as last stored. Both are NULL until the store has been looked at. */
    uint32_t *digests; /* 0 for a free slot */
    uint8_t *owners;   /* one more than the number of its sheet, or 0 */
    uint64_t cluster_place;
    struct backup_counts counts; /* of what it has found changed */
};

/* If this fails, or the commit after it, call mirror_forget(). */
enum result mirror_pass(struct mirror *mirror, struct store *store);

/* Also for CLEANUP. */
void mirror_forget(struct mirror *mirror);

/* Whether a rule has left the policy in force, or counts afresh there. */
bool rule_is_retired(const struct limiter *limiter, const struct xl_policy *policy,
                     const struct xl_rule *rule);

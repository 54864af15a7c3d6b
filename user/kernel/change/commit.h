/* Putting a policy in force. The caller holds the lock. */
#pragma once

#include "kernel/load/snapshot.h"

/*
 * Builds the next generation aside, then switches with one store. On failure nothing has changed.
 * A policy with unread entries keeps the files of the one in force: see statement_part().
 */
enum result policy_commit(struct limiter *limiter, const struct policy *policy);

/* Its first part: compiles into a bank that no packet reads. Rules succeed those of `previous`. */
enum result policy_install(struct limiter *limiter, const struct policy *policy,
                           const struct xl_policy *previous, uint64_t generation);

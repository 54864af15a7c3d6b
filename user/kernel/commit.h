/* Putting a policy in force. The caller holds the lock. */
#pragma once

#include "kernel/snapshot.h"

/* Builds the next generation aside, then switches with one store. On failure nothing has changed.
 */
enum result policy_commit(struct limiter *limiter, const struct policy *policy);

/* Returns once every packet that was in a program before the call has left it. */
enum result wait_for_packets(const struct limiter *limiter);

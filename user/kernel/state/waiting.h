/* Budgets that are only in journals, because their rule is away or they have yet to be put back. */
#pragma once

#include "kernel/state/journal.h"

typedef bool (*subject_test)(struct subject subject, const void *state);

/*
 * Clears what these subjects have spent, but not their credits, in the folder of the limiter's last
 * daemon. Returns how many budgets that was, and warns of a failure. It needs the lock.
 */
size_t waiting_forget(const struct limiter *limiter, subject_test is_forgiven, const void *state);

/* The newcomers guard's filter, which the packet programs keep in step with the ledger. */
#pragma once

#include "kernel/limiter.h"
#include "policy/address.h"

/*
 * Makes every source in the ledger an acquaintance, whatever the filter held before: programs of
 * another release may have laid it out differently. Harmless while packets flow.
 */
enum result filter_rebuild(const struct limiter *limiter);

/*
 * Takes back the deferred charges of the keys within a prefix, and adds their number to
 * `forgotten`. A charge names its key only by a hash, so each key has to be tried, and a rule under
 * which the prefix holds more than 2^16 is left out.
 */
enum result filter_forget_within(const struct limiter *limiter, const struct xl_policy *compiled,
                                 struct prefix prefix, size_t *forgotten);

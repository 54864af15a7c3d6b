/* The newcomers guard's filter, which the packet programs keep in step with the ledger. */
#pragma once

#include "kernel/limiter.h"

/*
 * Makes every source in the ledger an acquaintance, whatever the filter held before: programs of
 * another release may have laid it out differently. Harmless while packets flow.
 */
enum result filter_rebuild(const struct limiter *limiter);

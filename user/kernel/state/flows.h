/* What commands tell the programs of this side, beside what they learn from its packets. */
#pragma once

#include "kernel/load/limiter.h"

/* Adds the flows that are open in the current network namespace, whose start no program saw. */
void flows_add_existing(const struct limiter *limiter);

/* Adds the addresses that it has now, so that they are known before they have sent anything. */
void own_addresses_mark(const struct limiter *limiter);

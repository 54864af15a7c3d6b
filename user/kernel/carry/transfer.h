/*
 * Carrying budgets, bans by rule, events and per-source counters from a limiter to its replacement,
 * while packets change both. Each pass adds what has changed since the one before.
 */
#pragma once

#include "kernel/carry/predecessor.h"

struct transfer;

/* Both limiters must outlast it. The policy in force in `limiter` has taken over the rules' ids. */
enum result transfer_open(const struct predecessor *predecessor, const struct limiter *limiter,
                          struct transfer **transfer);
void transfer_close(struct transfer **transfer);

/* One pass over budgets, bans and events. With a NULL transfer, nothing. */
enum result transfer_catch_up(struct transfer *transfer);

/* One pass over the counters. A second transfer's first would add them all again. */
enum result transfer_source_counts(struct transfer *transfer);

/* Tells the old programs too. */
void transfer_set_duty(const struct transfer *transfer, uint32_t link, union xl_duty duty);

/* Pinned state 1, which releases 0.1.0 and 0.1.1 wrote. Only predecessor.c needs this. */
#pragma once

#include "kernel/carry/predecessor.h"

/* The limiter's control block is mapped. This gives it a `control` of its own, to be freed. */
enum result format_1_open(struct predecessor *predecessor);

/* These two convert what its programs go on writing. */
void format_1_read_control(const struct limiter *limiter);
enum result format_1_read_cache(struct limiter *limiter);

void format_1_convert_stats(struct xl_stats *stats);
void format_1_convert_entry(const struct limiter *limiter, const struct xl_policy *heirs,
                            uint32_t slot, struct xl_entry *entry);

/* The pins that no later format has. */
enum result format_1_unpin(const struct pins *pins);

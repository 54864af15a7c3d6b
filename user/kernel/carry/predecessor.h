/* The limiter that is being replaced, of any released format, read as if it had today's. */
#pragma once

#include "kernel/state/counters.h"

struct predecessor {
    struct limiter *limiter; /* only for reading */
    bool is_format_1;
    union xl_duty *duties; /* those that its programs read */
};

/* `control` is the descriptor of its control block. Its other maps have the usual pins. */
enum result predecessor_open(const struct pins *pins, int control, struct predecessor *predecessor);
void predecessor_close(struct predecessor *predecessor);

/* Brings limiter->control up to date. */
void predecessor_refresh(const struct predecessor *predecessor);

/* `heirs` is the policy that took over its rules' ids. */
struct xl_entry predecessor_entry(const struct predecessor *predecessor,
                                  const struct xl_policy *heirs, uint32_t slot);

enum result predecessor_stats(const struct predecessor *predecessor, struct xl_stats *stats);
enum result predecessor_source_counts(const struct predecessor *predecessor,
                                      struct source_counts *counts);

/* Fills the tables that `limiter` has beside those that both use. Call it again for what is new. */
void predecessor_carry_flows(const struct predecessor *predecessor, const struct limiter *limiter);

/* Once its programs are gone. Both limiters use the one table. */
void predecessor_convert_flows(const struct predecessor *predecessor);

/* Removes those of its pins that the replacement does not overwrite. It can still be opened. */
enum result predecessor_unpin_rest(const struct pins *pins);

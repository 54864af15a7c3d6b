/* What the samples add to `top`: what no counter has for its source, and each source's peak. */
#pragma once

#include "report/top.h"

/* Whether a total refuses under this id. A guard's totals share one with its limit per source. */
bool top_is_total(const struct top *top, uint32_t rule_id);

/* Whether the policy has a total whose drops cannot be shown, as sampling is off. */
bool top_misses_drops(const struct top *top);

/*
 * Appends a row for each such sample. There must be room for one for each of all. Returns whether
 * any is under a total, and so may belong with a counted row.
 */
bool top_add_sampled_rows(struct top *top);

/* Once rows are merged. Leaves out the estimates that rest on too few samples to tell. */
void top_settle_estimates(struct top *top);

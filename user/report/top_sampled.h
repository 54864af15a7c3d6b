/* What the samples add to `top`: the sources that no rule counts, and each source's peak. */
#pragma once

#include "report/top.h"

/* Appends a row for each such sample. There must be room for one for each of all. */
void top_add_sampled_rows(struct top *top, struct grouping grouping);

/* Once rows are merged. Takes out those that rest on too few samples to tell. */
void top_settle_estimates(struct top *top);

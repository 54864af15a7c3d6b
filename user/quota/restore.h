/* Putting what the state folder keeps back into a limiter. Doing it twice changes nothing. */
#pragma once

#include "view/view.h"

/* From a rule's journal, unless that was written from this very limiter. */
enum result restore_spending(struct view *view, const struct xl_rule *rule, const char *path);

/* The credits under `rules`, from the usage database: they may be newer than the journals. */
enum result restore_credits(const struct limiter *limiter, int asker,
                            const struct xl_policy *compiled, uint64_t rules,
                            const char *state_dir);

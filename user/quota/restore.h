/* Putting what the state folder keeps back into a limiter. Doing it twice changes nothing. */
#pragma once

#include "view/view.h"

/*
 * From a rule's journal, unless that was written from this very limiter. If it put any back,
 * `until_utc_ms` says when the journal was last written.
 */
enum result restore_spending(const struct view *view, const struct xl_rule *rule, const char *path,
                             uint64_t *until_utc_ms);

/* The credits under `rules`, from the usage database: they may be newer than the journals. */
enum result restore_credits(const struct limiter *limiter, int asker,
                            const struct xl_policy *compiled, uint64_t rules,
                            const char *state_dir);

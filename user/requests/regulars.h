/* Regulars first, under the totals of requests: see xdplimit/regulars.h. */
#pragma once

#include "kernel/state/accounts.h"

/* Whether a source has been asking for long enough to be a regular. */
bool is_senior(const struct request_lock *lock, struct prefix source);

/* For an admitted request. */
void regulars_note_sender(const struct request_lock *lock, struct prefix source,
                          bool meets_shortage);

/* For a regular's request, admitted or not. */
void regulars_add_demand(const struct request_lock *lock, const struct xl_rule *rule,
                         uint32_t cost);

/* The room that a total has past what its regulars are about to need. */
uint64_t regulars_leave(const struct account *total);

void regulars_note_shortage(const struct account *total, uint64_t until_ms);
bool regulars_meet_shortage(const struct account *total);

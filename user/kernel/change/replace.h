/*
 * Replacing a limiter, under traffic, by one of today's format and of any size.
 *
 *   1. Its maps are made, filled and pinned under staged names. A kill leaves the old limiter.
 *   2. One rename makes its control block the pinned one.
 *   3. Each interface gets its program, what the old ones did meanwhile is added, and its maps take
 *      the usual names. After a kill, whoever next opens or polls the limiter finishes this.
 */
#pragma once

#include "kernel/load/limiter.h"
#include "policy/model/policy.h"

/*
 * Needs the lock, and the control block open. `sources` is 0 to keep the size. After a failure the
 * limiter can only be closed.
 */
enum result limiter_replace(struct limiter *limiter, uint32_t sources);

/* The same, if a policy that is about to be committed needs a larger table of API keys. */
enum result limiter_fit_keys(struct limiter *limiter, const struct policy *policy);

/* Needs the lock. Finishes or discards what a killed command began. */
enum result replacement_resume(struct limiter *limiter);

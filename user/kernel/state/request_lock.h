/*
 * The one lock under which threads and processes write what requests have spent, and their
 * counters. It is held for microseconds, and costs no system call unless it must be waited for.
 */
#pragma once

#include "kernel/load/request_maps.h"

/* The lock, held. A function that takes one needs that. */
struct request_lock {
    const struct limiter *limiter;
    struct request_state *state;
    uint64_t ticket;
    uint64_t now_ms; /* these two as it was taken */
    uint64_t utc_ms;
};

/* A holder that was killed or stopped loses the lock after about half a second. */
struct request_lock request_lock_take(const struct limiter *limiter);

/* For CLEANUP. */
void request_lock_release(struct request_lock *lock);

/* Returns once no request is being judged by a policy that is no longer in force. */
void wait_for_requests(const struct limiter *limiter);

/* As limiter_now_ms(), but with a system call only once in a tick. */
uint64_t request_clock_ms(const struct limiter *limiter);

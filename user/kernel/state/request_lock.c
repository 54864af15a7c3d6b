/*
 * The lock is a count, which is odd while it is held. A mutex would not do: no futex can wait in a
 * BPF map, and a command that is stopped while it holds one would hold up every request.
 */
#include "kernel/state/request_lock.h"

#include <unistd.h>

#include "kernel/load/clock.h"

/* Naps are counted, and not time, so that a pause of the whole machine costs no holder its lock. */
enum {
    SPINS = 2000,
    NAP_US = 200,
    NAPS = 2000,
};

static uint64_t take_ticket(struct request_state *state)
{
    for (uint64_t last = 0, waits = 0;; waits++) {
        uint64_t seen = __atomic_load_n(&state->lock, __ATOMIC_RELAXED);
        const uint64_t ticket = (seen + 1) | 1;

        if (seen != last)
            waits = 0;
        last = seen;
        if ((seen % 2 == 0 || waits >= SPINS + NAPS) &&
            __atomic_compare_exchange_n(&state->lock, &seen, ticket, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_RELAXED))
            return ticket;
        if (waits >= SPINS)
            usleep(NAP_US);
    }
}

uint64_t request_clock_ms(const struct limiter *limiter)
{
    return limiter->probed ? limiter_now_ms(limiter) : clock_ticks_ms();
}

struct request_lock request_lock_take(const struct limiter *limiter)
{
    struct request_lock lock = {limiter, .state = request_state_of(limiter)};

    /* First, as making a chunk takes milliseconds. */
    chunks_provide(limiter);
    lock.ticket = take_ticket(lock.state);
    lock.now_ms = request_clock_ms(limiter);
    lock.utc_ms = limiter_utc_ms(limiter);
    return lock;
}

void request_lock_release(struct request_lock *lock)
{
    __atomic_compare_exchange_n(&lock->state->lock, &lock->ticket, lock->ticket + 1, false,
                                __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

void wait_for_requests(const struct limiter *limiter)
{
    struct request_lock lock = request_lock_take(limiter);

    request_lock_release(&lock);
}

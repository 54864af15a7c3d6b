/* A clock that never runs backward, made from a capture's times. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts zeroed. */
struct timeline {
    bool started;
    uint64_t earliest_utc_ms;
    uint64_t latest_utc_ms;
    uint64_t now_ms;
    uint64_t shift_ms;
    uint64_t steps_back; /* of more than a second */
};

/*
 * A frame that is up to a second early is only out of order, and comes with the one before. After a
 * longer step back, as where captures were joined, time goes on from where it was: holding it still
 * would turn all that follows into one burst.
 */
uint64_t timeline_advance(struct timeline *timeline, uint64_t utc_ms);

/* Reading the log of floods. It needs no lock. */
#pragma once

#include "kernel/load/limiter.h"
#include "xdplimit/floods.h"

struct flood {
    uint64_t id; /* 0 for none */
    bool is_over;
    struct xl_flood record;
};

/* The log as it stood at one time. */
struct floods {
    struct xl_flood_log log; /* with its open second closed, however little of that had passed */
    uint64_t second;
    struct xl_traffic recent; /* of the last whole second */
};

/* The caller frees it. */
struct floods *floods_read(const struct limiter *limiter);

/* Those from this id to log.count are kept. */
uint64_t floods_first_id(const struct floods *floods);
struct flood flood_with_id(const struct floods *floods, uint64_t id);

/* Whether regulars have lost to shared limits, or far more has got in than at first. */
bool flood_is_outgrown(const struct flood *flood);

/* `serve` notes what `notify` has told, and several times a second that it looks for more. */
void floods_note_told(const struct limiter *limiter, struct xl_told told);
void floods_note_watched(const struct limiter *limiter);
bool floods_are_watched(const struct limiter *limiter);

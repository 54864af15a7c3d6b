/* The log of events, read in order while it is written, with a count of what it lacks. */
#pragma once

#include "kernel/state/events.h"

/* Starts zeroed, but for `since_utc_ms`. */
struct event_feed {
    uint64_t since_utc_ms;
    uint64_t next;
    uint64_t missed; /* as last read from the counters */
};

struct event_batch {
    struct xl_event *items;
    size_t count;
    uint64_t lost;   /* overwritten before they were read; none that is known to be too old */
    uint64_t missed; /* never logged, because they came too fast. When is not known */
};

/* All that is new since the last call. */
enum result event_feed_read(const struct limiter *limiter, struct event_feed *feed,
                            struct event_batch *batch);
void event_batch_free(struct event_batch *batch);

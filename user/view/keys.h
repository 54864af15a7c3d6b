/* Most changes of policy leave the API keys alone, and comparing them costs less than reading. */
#pragma once

#include "kernel/load/snapshot.h"

/* The stored document that a snapshot's keys came from. To begin, zero it. */
struct key_source {
    struct mapping mapping; /* empty if it is not known */
    size_t key_bytes;       /* at its end */
};

/*
 * As snapshot_take() at the depth SNAPSHOT_KEYS, but keys that are stored as they were move over
 * from `previous`, which is then only good for freeing. `source` goes from the one to the other.
 */
enum result snapshot_take_after(const struct limiter *limiter, struct snapshot *previous,
                                struct key_source *source, struct snapshot *snapshot);

void key_source_close(struct key_source *source);

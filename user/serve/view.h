/* The daemon's view of the limiter, which commands may change, unload or load anew at any time. */
#pragma once

#include "kernel/asker.h"
#include "kernel/snapshot.h"

struct view {
    const char *pin_dir;
    struct limiter *limiter;  /* NULL while none is loaded. Opened without the lock */
    struct snapshot snapshot; /* with the policy as written */
    int asker;
    uint64_t serial; /* grows whenever the limiter or the snapshot is another */
};

/* Catches up with the policy in force; cheap if that is unchanged. False if no limiter is loaded. */
bool view_refresh(struct view *view);

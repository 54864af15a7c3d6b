/* The daemon's view of the limiter, which commands may change, unload or load anew at any time. */
#pragma once

#include "kernel/load/snapshot.h"
#include "requests/judge.h"

/* The stored document that a snapshot's keys came from. Most changes of policy leave the keys
 * alone, and comparing them costs less than reading. */
struct key_source {
    struct mapping mapping; /* empty if it is not known */
    size_t key_bytes;       /* at its end */
};

/* To begin, set `pin_dir`, or else `limiter` to a private one, and zero the rest. */
struct view {
    const char *pin_dir;
    struct limiter *limiter;  /* NULL while none is loaded. Opened without the lock */
    struct snapshot snapshot; /* at the depth SNAPSHOT_KEYS */
    struct key_source key_source;
    struct judge judge; /* open while there is a snapshot, and by its policy */
    uint64_t serial;    /* grows whenever the limiter or the snapshot is another */

    /* If set, called whenever the serial has grown with a limiter, before anything else uses it. */
    void (*on_change)(void *argument);
    void *argument;
    /* What the limiter whose budgets were put back went by in the servers' log, or 0. */
    uint64_t restored_sender;

    uint64_t next_poll_ms; /* of the pins */
    char fault[256];       /* why `limiter` is NULL */
};

/*
 * Catches up with the policy in force; cheap if that is unchanged. False if no limiter is loaded.
 * Loading and unloading show within a kernel tick.
 */
bool view_refresh(struct view *view);

/* For CLEANUP. Closes a private limiter too. */
void view_close(struct view *view);

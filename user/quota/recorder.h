/*
 * Copies what changes in the request tables to the journals. It reads the ledger itself, and so
 * costs a request nothing, and sees what commands and other servers have changed too.
 */
#pragma once

#include "kernel/load/snapshot.h"

/*
 * Good for one limiter and one set of durable rules. It has its own hold on the limiter and the
 * policy, so any thread may use it.
 */
struct recorder {
    struct limiter *limiter; /* NULL when closed */
    struct snapshot snapshot;

    /* For each slot, as last stored. Both NULL if the next pass is to replace the journals. */
    uint32_t *digests; /* 0 for a free slot */
    uint8_t *owners;   /* one more than the number of a durable rule, or 0 */

    uint64_t cluster_place; /* as last stored */
    uint64_t whole_size;    /* of the journals, when they were last replaced */
    uint64_t added_size;
};

enum result recorder_open(const char *pin_dir, struct recorder *recorder);

/* Moves on to the policy in force, unless that has other durable rules. */
void recorder_follow(struct recorder *recorder);

/* Waits for the disk. `folder_fd` is `folder`, open. */
enum result recorder_store(struct recorder *recorder, const char *folder, int folder_fd);

void recorder_close(struct recorder *recorder);

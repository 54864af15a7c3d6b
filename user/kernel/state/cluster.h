/* What `serve` keeps in the limiter of its work with other servers. */
#pragma once

#include "kernel/load/limiter.h"

/* XL_CLUSTER_NONE unless `serve` has just reported. */
struct xl_cluster cluster_status(const struct limiter *limiter);
void cluster_status_report(const struct limiter *limiter, enum xl_cluster_state state,
                           const char *fault);

/* A place in the servers' common log is a stream id: its ms, on Redis's clock, and its sequence. */
enum {
    PLACE_SEQUENCE_BITS = 16,
    PLACE_LAST_SEQUENCE = (1 << PLACE_SEQUENCE_BITS) - 1,
};

static inline uint64_t cluster_place_at(uint64_t time_ms, uint64_t sequence)
{
    return time_ms << PLACE_SEQUENCE_BITS | xl_min(sequence, PLACE_LAST_SEQUENCE);
}

static inline uint64_t cluster_place_ms(uint64_t place)
{
    return place >> PLACE_SEQUENCE_BITS;
}

/* How far that log has been read. Daemons change it atomically. */
__u64 *cluster_place(const struct limiter *limiter);
uint64_t cluster_place_read(const struct limiter *limiter);

/* What the limiter's entries in the log go by. It lasts through any restarts of the daemon. */
uint64_t cluster_sender(const struct limiter *limiter);

/* Both are the daemon's own: see user/cluster/. */
__u64 *cluster_server(const struct limiter *limiter);
void *cluster_mailbox(const struct limiter *limiter);

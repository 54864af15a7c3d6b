/* What `serve` keeps in the limiter of its work with other servers. */
#pragma once

#include "kernel/load/limiter.h"

/* XL_CLUSTER_NONE unless `serve` has just reported. */
struct xl_cluster cluster_status(const struct limiter *limiter);
void cluster_status_report(const struct limiter *limiter, enum xl_cluster_state state,
                           const char *fault);

/* How far the servers' common log has been read. Daemons change it atomically. */
__u64 *cluster_place(const struct limiter *limiter);

/* Both are the daemon's own: see user/cluster/. */
__u64 *cluster_server(const struct limiter *limiter);
void *cluster_mailbox(const struct limiter *limiter);

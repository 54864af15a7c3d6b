/*
 * The newcomers guard's filter, which tells from one cache line whether a source has been seen.
 * CPUs write it without a lock; a write that another overwrites costs a client one more try.
 *
 * A stranger is compared with 15 fingerprints of 16 bits, and so passes for seen less often than
 * once in 4096.
 */
#pragma once

#include "xdplimit/hash.h"

/*
 * The default table keeps 95% of the last 4 million addresses: 4 s of a flood of a million a
 * second. One that stayed in the CPU's cache would forget a SYN before its retransmission.
 */
#define XL_FILTER_QUEUES 3

/* A queue that nobody has joined for a whole epoch is empty: after 8 to 16 s. */
#define XL_EPOCH_SHIFT 13

/* Seven sources whose first packet was dropped, the newest lowest; the top lane is the epoch. */
struct xl_filter_queue {
    __u64 word[2];
};

/* Sources that got in stand apart from first packets, so that no flood pushes them out. */
struct xl_filter_line {
    __u64 admitted;  /* the last four */
    __u64 returning; /* the last four that were still sending a second later */
    struct xl_filter_queue first_packets[XL_FILTER_QUEUES];
};

_Static_assert(sizeof(struct xl_filter_line) == 64, "one cache line");

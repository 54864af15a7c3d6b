/* The per-CPU counters. Their field names show in bpftool. Bytes are IP bytes. */
#pragma once

#include "xdplimit/verdict.h"

/* What a packet or a request was counted as. */
enum xl_tally {
    XL_TALLY_PASSED,
    XL_TALLY_DROPPED,
    XL_TALLY_OBSERVED,
};

struct xl_count {
    __u64 packets;
    __u64 bytes;
};

struct xl_stats {
    __u64 passed_packets;
    __u64 passed_bytes;
    __u64 dropped_packets;
    __u64 dropped_bytes;
    /* What was dropped, in the order of enum xl_reason. */
    struct xl_count limit;
    struct xl_count deny;
    struct xl_count ban;
    struct xl_count control;
    struct xl_count fragments;
    struct xl_count newcomers;
    struct xl_count malformed;
    struct xl_count syn;
    struct xl_count strays;
    struct xl_count observed;  /* passed, but would have been dropped if not only observing */
    struct xl_count untracked; /* passed uncharged, having lost every race for an entry */
    __u64 resets;
    __u64 bans_missed;   /* likewise, for a place among the bans */
    __u64 events_missed; /* they came faster than their allowance */
    __u64 requests_admitted;
    __u64 requests_refused;
    __u64 challenges;
    __u64 answers;
    __u64 truncated;
};

#define XL_STATS_WORDS (sizeof(struct xl_stats) / sizeof(__u64))

struct xl_rule_counters {
    char name[XL_NAME_SIZE];
    struct xl_count passed;
    struct xl_count dropped;
    struct xl_count observed;
};

struct xl_source_key {
    __u8 address[16]; /* in network order; IPv4 in the first four */
    __u32 rule_id;
    __u8 kind; /* enum xl_key_kind: 0 for IPv4, 1 for IPv6, 2 for the digest of an API key */
    __u8 prefix_length;
    __u16 unused;
} __attribute__((aligned(8)));

/* Packets. */
struct xl_source_counters {
    __u64 passed;
    __u64 dropped;
    __u64 observed;
    __u64 seen_ms;
};

XL_INLINE struct xl_count *xl_dropped_for(struct xl_stats *stats, enum xl_reason reason)
{
    return (struct xl_count *)((char *)stats + __builtin_offsetof(struct xl_stats, limit)) +
           (reason - XL_REASON_LIMIT);
}

_Static_assert(sizeof(struct xl_stats) == 272, "counters are stored");
_Static_assert(sizeof(struct xl_rule_counters) == 80, "counters are stored");
_Static_assert(sizeof(struct xl_source_key) == 24, "counters are stored");

/* The maps, and the constants of this program. User space sets the sizes given here as 1. */
#pragma once

#include "lib/compiler.h"
#include "xdplimit/cache.h"
#include "xdplimit/control.h"
#include "xdplimit/droppers.h"
#include "xdplimit/events.h"
#include "xdplimit/filter.h"
#include "xdplimit/floods.h"
#include "xdplimit/handshake.h"
#include "xdplimit/hints.h"
#include "xdplimit/open.h"
#include "xdplimit/priority.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

/* In a section of its own, so that the identity comes first. */
const volatile struct xl_setup setup SEC(".rodata.setup") = {};

#define MAP(map_name, map_type, flags, key_type, value_type, entries)                              \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_##map_type);                                                     \
        __uint(map_flags, flags);                                                                  \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
        __uint(max_entries, entries);                                                              \
    } map_name SEC(".maps")

/* User space maps these into its memory. That also starts their values on a cache line. */
#define SHARED_ARRAY(map_name, value_type, entries)                                                \
    MAP(map_name, ARRAY, BPF_F_MMAPABLE, __u32, value_type, entries)

struct group_lock {
    struct bpf_spin_lock lock;
    __u32 claims; /* counts the changes of a slot's key */
    __u8 rest_of_line[56];
};

/* What became of a first fragment: see stages/fragments.h. */
struct datagram {
    __u32 fingerprint;
    __u32 orphan_bytes;
    __u16 source_port;
    __u16 port;
    __u8 protocol;
    __u8 traits;
    __u8 fragments; /* later ones so far */
    __u8 reason;
    __u32 end_ms; /* the low bits */
    __u32 refuser;
};

#define DATAGRAMS 4096

/* The SYN that a cookie was sent for, under a `verified` rule. */
struct challenge {
    __u32 cookie;
    __be32 sequence;
};

/* At a million a second, two in three of them last through a round trip of 50 ms. */
#define CHALLENGES 131072

SHARED_ARRAY(xdplimit_ctl, struct xl_control, 1);
SHARED_ARRAY(xdplimit_policy, struct xl_policy, XL_BANKS);
SHARED_ARRAY(xdplimit_ledger, struct xl_entry, 1);
SHARED_ARRAY(xdplimit_tags, union xl_tags, 1);
SHARED_ARRAY(xdplimit_prio, struct xl_priorities, 1);
SHARED_ARRAY(xdplimit_unsent, struct xl_unsent, 1);
SHARED_ARRAY(xdplimit_cache, struct xl_cache_line, 1);
SHARED_ARRAY(xdplimit_filter, struct xl_filter_line, 1);
SHARED_ARRAY(xdplimit_flows, struct xl_flow_bucket, 1);
SHARED_ARRAY(xdplimit_flow_hints, __u64, 1);
SHARED_ARRAY(xdplimit_ports, struct xl_open_ports, 1);
SHARED_ARRAY(xdplimit_handshakes, struct xl_handshake_line, XL_HANDSHAKE_LINES);
SHARED_ARRAY(xdplimit_hs_tags, struct xl_handshake_tags, XL_HANDSHAKE_LINES / XL_HANDSHAKE_GROUP);
SHARED_ARRAY(xdplimit_local, struct xl_flow_bucket, XL_LOCAL_BUCKETS);
SHARED_ARRAY(xdplimit_paths, struct xl_return_path, XL_RETURN_PATHS);
SHARED_ARRAY(xdplimit_seniority, struct xl_seniority_bucket, 1);
SHARED_ARRAY(xdplimit_proofs, struct xl_flow_bucket, 1);
SHARED_ARRAY(xdplimit_regular_hints, __u64, 1);
SHARED_ARRAY(xdplimit_tickets, struct xl_flow_bucket, 1);
SHARED_ARRAY(xdplimit_customers, struct xl_flow_bucket, 1);
SHARED_ARRAY(xdplimit_demand, struct xl_demand, XL_DEMANDS);
SHARED_ARRAY(xdplimit_events, struct xl_event, XL_EVENTS);
SHARED_ARRAY(xdplimit_floods, struct xl_dropper, XL_DROPPERS);
SHARED_ARRAY(xdplimit_flood_log, struct xl_flood_log, 1);
SHARED_ARRAY(xdplimit_pacer, struct xl_sampler, 1);
SHARED_ARRAY(xdplimit_samples, struct xl_sample, XL_SAMPLE_SLOTS);
MAP(xdplimit_open_locks, ARRAY, 0, __u32, struct group_lock, XL_OPEN_LOCKS);
MAP(xdplimit_locks, ARRAY, 0, __u32, struct group_lock, 1);
MAP(xdplimit_frags, ARRAY, 0, __u32, struct datagram, 4 * DATAGRAMS);
MAP(xdplimit_challenges, ARRAY, 0, __u32, struct challenge, CHALLENGES);
MAP(xdplimit_bans, HASH, BPF_F_NO_PREALLOC, struct xl_hand_ban_key, struct xl_hand_ban,
    XL_MAX_HAND_BANS);
MAP(xdplimit_cpu, PERCPU_ARRAY, 0, __u32, __u32, 1); /* the program that a packet was left to */
MAP(xdplimit_stats, PERCPU_ARRAY, 0, __u32, struct xl_stats, 1);
MAP(xdplimit_rules, PERCPU_ARRAY, 0, __u32, struct xl_rule_counters, XL_RULE_SLOTS);
MAP(xdplimit_source, LRU_PERCPU_HASH, 0, struct xl_source_key, struct xl_source_counters, 1);

struct {
    __uint(type, BPF_MAP_TYPE_STACK);
    __type(value, __u32); /* a connection's slot */
    __uint(max_entries, XL_RESET_CONNECTIONS);
} xdplimit_resets SEC(".maps");

/* User space puts xdplimit_ctl and xdplimit_ports here too, where they need no lookup. */
struct xl_control control;
struct xl_open_ports open_ports SEC(".data.ports");

/* So many arrays, which user space makes when it needs them, and in any size. */
#define LATER_ARRAYS(map_name, value_type, arrays)                                                 \
    struct map_name##_array {                                                                      \
        __uint(type, BPF_MAP_TYPE_ARRAY);                                                          \
        __uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);                                       \
        __uint(key_size, sizeof(__u32));                                                           \
        __uint(value_size, sizeof(value_type));                                                    \
        __uint(max_entries, 1);                                                                    \
    };                                                                                             \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                                  \
        __type(key, __u32);                                                                        \
        __uint(max_entries, arrays);                                                               \
        __array(values, struct map_name##_array);                                                  \
    } map_name SEC(".maps")

LATER_ARRAYS(xdplimit_lists, union xl_cell, XL_BANKS);
/* The policy as written; only user space reads it. */
LATER_ARRAYS(xdplimit_docs, union xl_cell, XL_BANKS);
LATER_ARRAYS(xdplimit_open, struct xl_open_set, 1);
LATER_ARRAYS(xdplimit_connections, struct xl_connection, 1);

XL_INLINE void *element(void *array, __u32 index)
{
    return bpf_map_lookup_elem(array, &index);
}

XL_INLINE __u64 hash_of(__u64 high, __u64 low, __u32 extra)
{
    return xl_hash(&setup.geometry.seed, high, low, extra);
}

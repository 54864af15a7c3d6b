/*
 * The maps, and the constants of this program. User space sets the sizes given here as 1. Each
 * entry file defines FOR_REQUESTS as 0 or 1, so that packets pay nothing for what only requests
 * need.
 */
#pragma once

#include <linux/bpf.h>
#include <stddef.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "xdplimit/control.h"
#include "xdplimit/events.h"
#include "xdplimit/filter.h"
#include "xdplimit/memo.h"
#include "xdplimit/scratch.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

/* libbpf has these from 1.6 on. */
#ifndef likely
#define likely(condition)   __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

#define READ_ONCE(place)         (*(const volatile typeof(place) *)&(place))
#define WRITE_ONCE(place, value) (*(volatile typeof(place) *)&(place) = (value))

/*
 * A global function, which the verifier checks once and alone; that keeps the program within 6.1's
 * limits. It must allow for null pointers among its arguments.
 */
#define SUBPROGRAM __attribute__((noinline))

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

SHARED_ARRAY(xdplimit_ctl, struct xl_control, 1);
SHARED_ARRAY(xdplimit_policy, struct xl_policy, XL_BANKS);
SHARED_ARRAY(xdplimit_ledger, struct xl_entry, 1);
SHARED_ARRAY(xdplimit_tags, union xl_tags, 1);
SHARED_ARRAY(xdplimit_stand, struct xl_standings, 1);
SHARED_ARRAY(xdplimit_unsent, struct xl_unsent, 1);
SHARED_ARRAY(xdplimit_rq_ledger, struct xl_entry, 1);
SHARED_ARRAY(xdplimit_rq_tags, union xl_tags, 1);
SHARED_ARRAY(xdplimit_rq_stand, struct xl_standings, 1);
SHARED_ARRAY(xdplimit_rq_unsent, struct xl_unsent, 1);
SHARED_ARRAY(xdplimit_memos, struct xl_memo_line, 1);
SHARED_ARRAY(xdplimit_filter, struct xl_filter_bucket, 1);
SHARED_ARRAY(xdplimit_events, struct xl_event, XL_EVENTS);
MAP(xdplimit_locks, ARRAY, 0, __u32, struct group_lock, 1);
MAP(xdplimit_rq_locks, ARRAY, 0, __u32, struct group_lock, 1);
MAP(xdplimit_frags, ARRAY, 0, __u32, __u64, XL_FRAGMENTS);
MAP(xdplimit_bans, HASH, BPF_F_NO_PREALLOC, struct xl_hand_ban_key, struct xl_hand_ban,
    XL_MAX_HAND_BANS);
MAP(xdplimit_cpu, PERCPU_ARRAY, 0, __u32, struct xl_cpu, 1);
MAP(xdplimit_stats, PERCPU_ARRAY, 0, __u32, struct xl_stats, 1);
MAP(xdplimit_rules, PERCPU_ARRAY, 0, __u32, struct xl_rule_counters, XL_RULE_SLOTS);
MAP(xdplimit_source, LRU_PERCPU_HASH, 0, struct xl_source_key, struct xl_source_counters, 1);

struct cells {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(union xl_cell));
    __uint(max_entries, 1);
};

/* For each bank, a map of any size. */
#define BANKED(map_name)                                                                           \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                                  \
        __type(key, __u32);                                                                        \
        __uint(max_entries, XL_BANKS);                                                             \
        __array(values, struct cells);                                                             \
    } map_name SEC(".maps")

BANKED(xdplimit_lists);
BANKED(xdplimit_docs); /* the policy as written; only user space reads it */

/* Beware of passing structs by value: when it inlines the call, clang 14 copies them byte by byte.
 */

XL_INLINE void *element(void *array, __u32 index)
{
    return bpf_map_lookup_elem(array, &index);
}

/* Of one of the ledger's arrays, whose elements each serve `slots` slots. */
#define LEDGER_ELEMENT(array, slots, index)                                                        \
    ({                                                                                             \
        const __u32 first_of_requests =                                                            \
            setup.geometry.tables[XL_TABLE_REQUESTS].first_set * XL_SET_SLOTS / (slots);           \
                                                                                                   \
        FOR_REQUESTS && (index) >= first_of_requests                                               \
            ? element(&xdplimit_rq_##array, (index)-first_of_requests)                             \
            : element(&xdplimit_##array, index);                                                   \
    })

/* The number of the lowest bit that is set. BPF has no instruction for it. */
XL_INLINE __u32 lowest_bit(__u64 bits)
{
    static const __u8 by_de_bruijn_window[64] = {
        0,  1,  48, 2,  57, 49, 28, 3,  61, 58, 50, 42, 38, 29, 17, 4,  62, 55, 59, 36, 53, 51,
        43, 22, 45, 39, 33, 30, 24, 18, 12, 5,  63, 47, 56, 27, 60, 41, 37, 16, 54, 35, 52, 21,
        44, 32, 23, 11, 46, 26, 40, 15, 34, 20, 31, 10, 25, 14, 19, 9,  13, 8,  7,  6,
    };
    __u32 number = by_de_bruijn_window[(bits & -bits) * 0x03f79d71b4cb0a89ULL >> 58];

    barrier_var(number);
    return number % 64;
}

/* Runs with `bit` as the number of each bit of `bits`, the lowest first. */
#define FOR_EACH_BIT(bit, bits)                                                                    \
    XL_LOOP for (__u64 left = (bits), steps = 0, bit = 0;                                          \
                 left && steps < 64 && ((bit) = lowest_bit(left), true);                           \
                 left &= left - 1, steps++)

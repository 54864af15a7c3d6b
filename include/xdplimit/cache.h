/*
 * Each CPU's cache of the keys that it has seen of late, ahead of the ledger and of the hash map
 * `sources`. A packet that is being refused touches one line of it, and nothing that CPUs share.
 */
#pragma once

#include "xdplimit/counters.h"
#include "xdplimit/ledger.h"

#define XL_CACHE_WAYS 2

#define XL_TALLY_BITS   10
#define XL_MOST_PENDING ((1U << XL_TALLY_BITS) - 1)
#define XL_SEEN_AGAIN   (1U << 3 * XL_TALLY_BITS)

/* There is room, but all of it is reserved. */
#define XL_ONLY_RESERVED 0x8000

/* Nothing but its CPU writes it. */
struct xl_cached {
    struct xl_address address;
    __u32 name;    /* xl_cache_name(), or 0 if free */
    __u32 seen_ms; /* the low bits */
    __u32 pending; /* packets that `sources` lacks, for each enum xl_tally; and XL_SEEN_AGAIN */
    __u16 refusal; /* for how many ms after seen_ms there is no room; and XL_ONLY_RESERVED */
    __u16 stamp;   /* under which that holds */
};

struct xl_cache_line {
    struct xl_cached way[XL_CACHE_WAYS];
};

XL_INLINE __u32 xl_cache_name(__u32 rule_id, enum xl_key_kind kind, __u32 prefix_length)
{
    return rule_id << 10 | kind << 8 | prefix_length;
}

XL_INLINE void xl_source_key_of(struct xl_source_key *key, const struct xl_cached *cached)
{
    const __u64 words[2] = {XL_BIG_ENDIAN(cached->address.high),
                            XL_BIG_ENDIAN(cached->address.low)};

    __builtin_memcpy(key->address, words, sizeof(words));
    key->rule_id = cached->name >> 10;
    key->kind = cached->name >> 8 & XL_KEY_KIND_MASK;
    key->prefix_length = (__u8)cached->name;
    key->unused = 0;
}

/* An entry may lie idle for months, so its time is taken to be past, give or take a slow reader. */
XL_INLINE void xl_add_pending(struct xl_source_counters *counters, const struct xl_cached *cached,
                              __u64 now_ms)
{
    const __u64 latest_ms = now_ms + 10000;

    counters->passed += cached->pending >> XL_TALLY_PASSED * XL_TALLY_BITS & XL_MOST_PENDING;
    counters->dropped += cached->pending >> XL_TALLY_DROPPED * XL_TALLY_BITS & XL_MOST_PENDING;
    counters->observed += cached->pending >> XL_TALLY_OBSERVED * XL_TALLY_BITS & XL_MOST_PENDING;
    counters->seen_ms =
        xl_max(counters->seen_ms, latest_ms - (__u32)((__u32)latest_ms - cached->seen_ms));
}

_Static_assert(sizeof(struct xl_cache_line) == 64, "it is stored, and a line is a cache line");

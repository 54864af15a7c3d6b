/*
 * Each CPU's memos of the sources that it has seen of late: a cache in a plain array, ahead of the
 * ledger and of the hash map `sources`. A packet that is being refused touches one line of it, or
 * seldom its neighbour too, and no other memory that grows with the number of sources.
 */
#pragma once

#include "xdplimit/base.h"

#define XL_MEMO_WAYS 2

/* A memo hands its counts on to `sources` before either passes this. */
#define XL_MEMO_MOST_COUNTED 1024

#define XL_STAMP_BITS 16

/* Only for keys of up to 64 bits. Nothing but its CPU writes it. */
struct xl_memo {
    __u64 address;
    __u64
        refusal; /* no room before this time << XL_STAMP_BITS | the stamp under which that holds */
    __u32 name;  /* xl_memo_name(), or 0 if free */
    __u32 slot;  /* where the ledger had the key; a hint */
    __u32 seen_ms; /* the low bits */
    __u16 passed;  /* packets that `sources` does not count yet */
    __u16 dropped;
};

struct xl_memo_line {
    struct xl_memo way[XL_MEMO_WAYS];
};

XL_INLINE __u32 xl_memo_name(__u32 rule_id, __u32 family, __u32 prefix_length)
{
    return rule_id << 8 | family << 7 | prefix_length;
}

XL_INLINE __u32 xl_memo_rule_id(__u32 name)
{
    return name >> 8;
}

XL_INLINE enum xl_family xl_memo_family(__u32 name)
{
    return name >> 7 & 1;
}

XL_INLINE __u8 xl_memo_prefix_length(__u32 name)
{
    return name & 0x7f;
}

/* A memo may lie idle for months, so its time is taken to be past, give or take a slow reader. */
XL_INLINE __u64 xl_memo_seen_ms(const struct xl_memo *memo, __u64 now_ms)
{
    const __u64 latest_ms = now_ms + 10000;

    return latest_ms - (__u32)((__u32)latest_ms - memo->seen_ms);
}

_Static_assert(sizeof(struct xl_memo_line) == 64, "memos are stored, and a line is a cache line");

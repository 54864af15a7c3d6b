/*
 * The ledger: what each key has spent, shared by all CPUs. It is a two-choice, set-associative
 * table in plain arrays, so that a search reads two cache lines of tags.
 *
 * Slots come in sets, and sets in groups. A key may stand in either of two sets of one group, and
 * one lock covers a group. Slot numbers run through the fixed entries and then each table.
 */
#pragma once

#include "xdplimit/usage.h"

#define XL_SET_SLOTS   16
#define XL_GROUP_SETS  32
#define XL_GROUP_SLOTS (XL_SET_SLOTS * XL_GROUP_SETS)
#define XL_NO_SLOT     (~0U)

/* The first group holds the fixed entries: one for each rule slot, then each allowance. */
#define XL_FIXED_SLOTS XL_GROUP_SLOTS

enum xl_table {
    XL_TABLE_SOURCES,
    XL_TABLE_BANS,
    /* These two are in maps of their own, made for the first rule that counts requests. */
    XL_TABLE_REQUESTS,
    XL_TABLE_API_KEYS,
    XL_TABLES,
};

/* Both are multiples of XL_GROUP_SETS. */
struct xl_extent {
    __u32 first_set;
    __u32 sets;
};

enum xl_key_kind {
    XL_KEY_IPV4 = XL_IPV4,
    XL_KEY_IPV6 = XL_IPV6,
    XL_KEY_API, /* the address is a digest */
    XL_KEY_KIND_MASK = 3,
    XL_KEY_STRIKES = 4, /* added for the refusals that count toward a ban */
};

#define XL_KEY_ID_SHIFT 3
#define XL_API_KEY_BITS 128

XL_INLINE enum xl_table xl_table_of(enum xl_unit unit, enum xl_key_kind kind)
{
    if (unit != XL_REQUESTS)
        return XL_TABLE_SOURCES;
    return kind == XL_KEY_API ? XL_TABLE_API_KEYS : XL_TABLE_REQUESTS;
}

struct xl_key {
    struct xl_address address;
    __u32 owner; /* a rule's id or ledger id << XL_KEY_ID_SHIFT | enum xl_key_kind; never 0 */
    __u32 unused;
};

/*
 * Written under the group's lock, but for `held`. The key and blocked_until_ms are read without it.
 * User space frees an entry without the lock, by clearing its tag and its owner.
 */
struct xl_entry {
    struct xl_address address;
    __u32 owner;
    __u16 revision; /* of the rule for which blocked_until_ms holds; in a ban, the prefix length */
    __u8 held;      /* a refusal has been noted since the last charge */
    __u8 unused;
    __u64 blocked_until_ms; /* no room before then, or credit (credit.h); in a ban, its end */
    struct xl_usage usage;  /* in a ban, at_ms is its start in UTC */
};

/* 0 marks a free slot. */
union xl_tags {
    __u16 slot[XL_SET_SLOTS];
    __u64 word[XL_SET_SLOTS / 4];
};

#define XL_SEEN_SHIFT 2
#define XL_HELD_SHIFT 10

/* What decides which entry is forgotten. Hints only, so written without the lock. */
struct xl_standing {
    __u32 seen; /* the low bits of the time >> XL_SEEN_SHIFT */
    __u32
        held_until; /* time >> XL_HELD_SHIFT; until then the entry outlasts all that are not held */
};

struct xl_standings {
    struct xl_standing slot[XL_SET_SLOTS];
};

/*
 * What other servers have yet to hear of: what was spent under a shared rule, or 1 for a new ban.
 * Changed atomically. `serve` takes it by exchanging it for 0; a refund may make it negative.
 */
struct xl_unsent {
    __s32 slot[XL_SET_SLOTS];
};

/* Random for each limiter, so that nobody can choose keys that collide. */
struct xl_seed {
    __u64 word[5];
};

#define XL_GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

/* Pair-multiply: two keys collide with probability 2^-32 at most. The rest spreads the bits. */
XL_INLINE __u64 xl_hash(const volatile struct xl_seed *seed, const struct xl_key *key)
{
    const __u64 high = key->address.high;
    const __u64 low = key->address.low;
    __u64 hash = ((high >> 32) + seed->word[0]) * ((__u32)high + seed->word[1]) +
                 ((low >> 32) + seed->word[2]) * ((__u32)low + seed->word[3]) +
                 key->owner * seed->word[4];

    hash = (hash ^ hash >> 32) * XL_GOLDEN_RATIO;
    return hash ^ hash >> 32;
}

struct xl_place {
    __u32 set[2];
    __u16 tag;
};

XL_INLINE struct xl_place xl_place_of(__u64 hash, __u32 first_set, __u32 sets)
{
    const __u32 set = first_set + (__u32)((hash >> 32) * sets >> 32);
    const __u32 step = 1 + (((__u32)hash >> 16) * (XL_GROUP_SETS - 1) >> 16);

    return (struct xl_place){{set, set ^ step}, (__u16)((__u16)hash | ((__u16)hash == 0))};
}

/*
 * Where a slot's entry stands in an array that serves `sets` sets. Sets fill from their first slot,
 * and with those side by side, few sources take few pages.
 */
XL_INLINE __u32 xl_entry_index(__u32 slot, __u32 sets)
{
    return slot % XL_SET_SLOTS * sets + slot / XL_SET_SLOTS;
}

XL_INLINE __u32 xl_held_until(__u64 time_ms)
{
    return (__u32)xl_min((time_ms >> XL_HELD_SHIFT) + 1, ~0U);
}

_Static_assert(sizeof(struct xl_entry) == 192, "entries are stored, and fill whole cache lines");
_Static_assert(__builtin_offsetof(struct xl_entry, usage.slices) == 64, "one hot cache line");

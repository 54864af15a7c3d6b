/*
 * The ledger: what each key has spent, shared by all CPUs. It is a two-choice, set-associative
 * table in plain arrays. A search reads a set's tags, and then one entry.
 *
 * Slots come in sets, and sets in groups. A key may stand in either of two sets of one group, and
 * one lock covers a group. Slot numbers run through the totals and then each table.
 */
#pragma once

#include "xdplimit/hash.h"
#include "xdplimit/usage.h"

#define XL_SET_SLOTS   16
#define XL_GROUP_SETS  32
#define XL_GROUP_SLOTS (XL_SET_SLOTS * XL_GROUP_SETS)
#define XL_NO_SLOT     (~0U)

/*
 * The first group holds the totals. Those of packets stand at their rule's slot, each with a lock
 * of its own, and those of requests in its second half.
 */
#define XL_TOTAL_SLOTS    XL_GROUP_SLOTS
#define XL_REQUEST_TOTALS (XL_TOTAL_SLOTS / 2)

enum xl_table {
    XL_TABLE_SOURCES,
    XL_TABLE_BANS,
    /* Only user space has these two, from the first rule that counts requests on. */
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
    XL_KEY_API,    /* the address is the digest of an API key, a customer or a subject */
    XL_KEY_CREDIT, /* likewise, but usage.spent is a credit, and usage.at_ms its end in UTC */
    XL_KEY_KIND_MASK = 3,
    XL_KEY_STRIKES = 4, /* added for the refusals that count toward a ban */
};

#define XL_KEY_ID_SHIFT 3

/* Added to an owner for the handshakes under a `verified` rule. Ids never grow that large. */
#define XL_KEY_HANDSHAKES (1U << 31)

#define XL_API_KEY_BITS 128

XL_INLINE enum xl_table xl_table_of(enum xl_unit unit, enum xl_key_kind kind)
{
    if (unit != XL_REQUESTS)
        return XL_TABLE_SOURCES;
    return kind >= XL_KEY_API ? XL_TABLE_API_KEYS : XL_TABLE_REQUESTS;
}

/* Flags in blocked_until_ms. */
#define XL_RESERVED (1ULL << 63) /* there is room, but all of it is reserved */
#define XL_NOTED    (1ULL << 62) /* all that follows from a first refusal has been done */

/*
 * Written under its group's lock, and read without. User space frees an entry without the lock, by
 * clearing its owner, its tag and its priority.
 */
struct xl_entry {
    struct xl_address address;
    __u32 owner;        /* an id << XL_KEY_ID_SHIFT | enum xl_key_kind; 0 if free */
    __u16 revision;     /* of the rule, when blocked_until_ms was worked out */
    __u16 refusal_mark; /* the period in which its last refusal ended */
    union {
        struct {
            union {
                __u64 blocked_until_ms; /* no room before then, with flags */
                __u64 terms; /* of requests: twice its own N, if any; 1 while it is being written */
            };
            struct xl_usage usage;
        };
        struct {
            __u64 end_ms;
            __u64 start_utc_ms;
            __u32 prefix_length;
        } ban; /* in XL_TABLE_BANS */
    };
};

#define XL_HAS_REFUSED 0x8000

/*
 * Notes that an entry refuses until then. Returns whether that is news: it is not if its last
 * refusal ended in this period or the one before.
 */
XL_INLINE bool xl_mark_refusal(struct xl_entry *entry, __u64 period_ms, __u64 until_ms,
                               __u64 now_ms)
{
    volatile __u16 *place = &entry->refusal_mark;
    const __u16 before = *place, mark = until_ms / period_ms | XL_HAS_REFUSED;

    if (mark == before)
        return false;
    *place = mark;
    return !before ||
           (__u16)(mark - before) % XL_HAS_REFUSED > until_ms / period_ms - now_ms / period_ms + 1;
}

/* The fingerprints of a set's keys. */
union xl_tags {
    __u16 slot[XL_SET_SLOTS];
    __u64 word[XL_SET_SLOTS / 4];
};

/*
 * What other servers have yet to hear of: what was spent under a shared rule, or 1 for a new ban.
 * Changed atomically. `serve` takes it by exchanging it for 0; a refund may make it negative.
 */
struct xl_unsent {
    __s32 slot[XL_SET_SLOTS];
};

struct xl_place {
    __u32 set[2];
    __u16 tag;
};

XL_INLINE struct xl_place xl_place_of(__u64 hash, __u32 first_set, __u32 sets)
{
    const __u32 set = first_set + xl_scale(hash, sets);
    const __u32 step = 1 + (((__u32)hash >> 16) * (XL_GROUP_SETS - 1) >> 16);

    return (struct xl_place){{set, set ^ step}, xl_fingerprint(hash)};
}

/*
 * Where a slot's entry stands in an array that serves `sets` sets. Sets fill from their first slot,
 * and with those side by side, few sources take few pages.
 */
XL_INLINE __u32 xl_entry_index(__u32 slot, __u32 sets)
{
    return slot % XL_SET_SLOTS * sets + slot / XL_SET_SLOTS;
}

_Static_assert(sizeof(struct xl_entry) == 192, "entries are stored, and fill whole cache lines");
_Static_assert(__builtin_offsetof(struct xl_entry, usage.slices) == 64, "one hot cache line");

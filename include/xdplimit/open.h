/*
 * The connections that `open` rules count. One table of words finds each connection, and another
 * holds each key's count. A connection lists the counts that it has raised, and whoever ends it
 * lowers just those. Nothing is evicted from either table, so no count drifts.
 */
#pragma once

#include "xdplimit/ledger.h"

#define XL_OPEN_WAYS  8
#define XL_OPEN_LOCKS 512

/* So many rules may count one connection. Those with the narrowest keys go first. */
#define XL_PLACES 8

/* Local connections that their peers seem to have reset, until their sockets are asked. */
#define XL_RESET_CONNECTIONS 1024

enum xl_open_table {
    XL_OPEN_CONNECTIONS, /* the value is the flow time at which it is due for review */
    XL_OPEN_COUNTS,      /* twice as large */
};

/* The two tables together are so many times the first. */
#define XL_OPEN_PARTS 3

/* So many sets are searched at once for connections that are due. */
#define XL_REVIEW_BATCH 128

/* As the value of a connection: one CPU is filling it in or ending it. */
#define XL_IN_HAND 1

/* Free while its value is 0. */
union xl_open_word {
    struct {
        __u32 fingerprint;
        __u32 value;
    };
    __u64 word;
};

struct xl_open_set {
    union xl_open_word way[XL_OPEN_WAYS];
};

/* The slots of the counts. Those follow the connections', so 0 is none. */
struct xl_places {
    __u32 slot[XL_PLACES];
} __attribute__((aligned(8)));

/* As an incoming packet of the connection has them. */
struct xl_tuple {
    struct xl_address peer;
    struct xl_address local;
    __u16 peer_port;
    __u16 port;
    __u8 family; /* enum xl_family */
    __u8 link;
};

/* Stands at the slot of its word. Sequence numbers are in host order. */
struct xl_connection {
    struct xl_tuple tuple;
    struct xl_places places;
    __u32 awaited;  /* what this side last acknowledged */
    __u32 sent;     /* the end of all that this side has sent */
    __u32 peer_end; /* what follows the peer's FIN */
    __u8 closed_by; /* enum xl_flow_side */
    bool is_local;  /* it has a socket here, which has the last word on it */
};

enum xl_survey_kind {
    XL_SURVEY_COUNT,     /* counts `tuple` under the rules that match it, and under no other */
    XL_SURVEY_RECOUNT,   /* likewise, unless it has ended meanwhile */
    XL_SURVEY_IS_BANNED, /* asks whether a ban on everything drops its packets */
    XL_SURVEY_REVIEW,    /* ends the connections in one `batch` of sets that have gone unseen */
};

/* What user space gives xdplimit_survey as the packet. */
struct xl_survey {
    enum xl_survey_kind kind;
    __u32 batch;
    struct xl_tuple tuple;
};

/* Of the table of connections. It has one place for two sources: 131,072 by default, in 14 MiB. */
XL_INLINE __u32 xl_open_sets(__u32 regular_buckets)
{
    return regular_buckets / XL_GROUP_SETS * XL_GROUP_SETS;
}

/* A word may stand in either of two sets, which share a lock. */
XL_INLINE struct xl_place xl_open_place(__u64 hash, enum xl_open_table table, __u32 sets)
{
    return xl_place_of(hash, table * sets, sets << table);
}

/* For a key's address and owner, as in struct xl_entry. A total's address is 0, of no kind. */
XL_INLINE __u64 xl_count_hash(const volatile struct xl_seed *seed, struct xl_address address,
                              __u32 owner, bool is_total)
{
    const __u64 mask = is_total - 1ULL;

    return xl_hash(seed, address.high & mask, address.low & mask,
                   owner & ~(XL_KEY_KIND_MASK * is_total));
}

/* A bit for each way that is in use. These two have no branch, for the verifier's sake. */
XL_INLINE __u32 xl_used_ways(const struct xl_open_set *set)
{
    __u32 ways = 0;

    XL_UNROLL
    for (__u32 way = 0; way < XL_OPEN_WAYS; way++)
        ways |= xl_bit_below(0, set->way[way].value) << way;
    return ways;
}

/* A bit for the way that holds this hash, or 0. */
XL_INLINE __u32 xl_ways_of(const struct xl_open_set *set, __u64 hash)
{
    __u32 ways = 0;

    XL_UNROLL
    for (__u32 way = 0; way < XL_OPEN_WAYS; way++) {
        ways |= (xl_bit_below(set->way[way].fingerprint ^ (__u32)hash, 1) &
                 xl_bit_below(0, set->way[way].value))
                << way;
        XL_REREAD();
    }
    return ways;
}

_Static_assert(sizeof(struct xl_connection) == 88, "connections are stored");

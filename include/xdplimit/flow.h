/*
 * The flows that this side takes part in, as fingerprints with a time to live. The egress program
 * learns them, and `attach` adds those that are older. Who opened a flow decides its table, so no
 * flood from outside can push out a flow that this side opened.
 */
#pragma once

#include "xdplimit/hash.h"

#define XL_FLOW_WAYS 8

/* Flows keep time in units of 1024 ms. Those of connections are conntrack's. */
#define XL_FLOW_TIME_SHIFT 10

enum xl_flow_lifetime {
    XL_FLOW_TICKET = 8,  /* from an answer to its SYN, or from a packet to its answer */
    XL_FLOW_BRIEF = 120, /* UDP, tunnels, and TCP that is opening or has closed */
    XL_FLOW_PROVEN = 300,
    XL_FLOW_CUSTOMER = 24 * 3600, /* an address, from its last request with a listed key */
    XL_FLOW_ESTABLISHED = 5 * 24 * 3600,
};

enum xl_flow_origin {
    XL_FLOW_OUTBOUND,
    XL_FLOW_INBOUND,
    XL_FLOW_ORIGINS,
};

enum xl_flow_side {
    XL_PEER = 1,
    XL_THIS_SIDE = 2,
    XL_BOTH_SIDES = XL_PEER | XL_THIS_SIDE,
};

/* Which packets of a connection concern the `open` rules that count it. */
enum xl_flow_watch {
    XL_UNWATCHED,
    XL_WATCH_ENDS, /* those that close it */
    XL_WATCH_SENT, /* and all that this side sends */
    XL_WATCH_ALL,  /* while this side waits for the peer */
};

/* A forged packet matches some flow by a chance of 8 in a billion. */
#define XL_FLOW_FINGERPRINTS (1U << 28)

/*
 * A connection ends only when both sides have closed it, or this side has reset it. What merely
 * suggests an end makes it doubtful: it is still known, but gives up its place as a brief flow
 * does.
 */
union xl_flow {
    struct {
        __u32 fingerprint : 28;
        __u32 watch : 2;     /* enum xl_flow_watch */
        __u32 closed_by : 2; /* enum xl_flow_side */
        __u32 is_doubtful : 1;
        __u32 end : 31;
    };
    __u64 word;
};

struct xl_flow_bucket {
    union xl_flow way[XL_FLOW_WAYS];
};

/* Blocks of 16, so that a flood at random ports finds them all in the CPU's cache. */
#define XL_PORT_BLOCK_SHIFT 4
#define XL_PORT_BLOCKS      (65536 >> XL_PORT_BLOCK_SHIFT)

/*
 * For each block of local ports, the time until which it may have outbound flows, in units of 2^7
 * flow times. Packets to any other port need no lookup.
 */
struct xl_open_ports {
    __u16 until[2][XL_PORT_BLOCKS]; /* for TCP, and for the rest */
};

#define XL_PORT_TIME_SHIFT 7

/* As the packets on the wire have it, so after NAT. */
XL_INLINE __u64 xl_flow_hash(const volatile struct xl_seed *seed, const struct xl_address *remote,
                             const struct xl_address *local, __u16 remote_port, __u16 local_port,
                             __u8 protocol)
{
    const __u64 near = (local->high ^ local->high >> 32) * (seed->word[0] | 1) +
                       (local->low ^ local->low >> 32) * (seed->word[1] | 1) + protocol;

    return xl_hash(seed, remote->high, remote->low ^ near, (__u32)remote_port << 16 | local_port);
}

XL_INLINE __u32 xl_flow_bucket_of(__u64 hash, enum xl_flow_origin origin, __u32 buckets)
{
    return origin * buckets + xl_scale(hash, buckets);
}

/* Where the table `customers` keeps an address that a listed API key has come from. */
XL_INLINE __u64 xl_customer_hash(__u64 source_hash)
{
    return source_hash * XL_GOLDEN_RATIO;
}

/* Alive or not. */
XL_INLINE union xl_flow *xl_flow_place(struct xl_flow_bucket *bucket, __u32 fingerprint)
{
    XL_REREAD();
    XL_UNROLL
    for (__u32 way = 0; way < XL_FLOW_WAYS; way++)
        if (bucket->way[way].fingerprint == fingerprint % XL_FLOW_FINGERPRINTS)
            return &bucket->way[way];
    return (union xl_flow *)0;
}

/* NULL unless the flow is there and alive. */
XL_INLINE union xl_flow *xl_flow_find(struct xl_flow_bucket *bucket, __u32 fingerprint, __u32 now)
{
    union xl_flow *flow = xl_flow_place(bucket, fingerprint);

    return flow && flow->end > now ? flow : (union xl_flow *)0;
}

/* Until when a flow has a claim to its place. */
XL_INLINE __u32 xl_flow_rank(union xl_flow flow)
{
    return flow.end - flow.is_doubtful * (XL_FLOW_ESTABLISHED - XL_FLOW_BRIEF);
}

/* The way that a flow takes: its old one, so that no fingerprint stands twice, or a victim's. */
XL_INLINE __u32 xl_flow_way_for(const struct xl_flow_bucket *bucket, __u32 fingerprint)
{
    __u64 least = ~0ULL >> 1;

    XL_UNROLL
    for (__u32 way = 0; way < XL_FLOW_WAYS; way++) {
        const union xl_flow flow = bucket->way[way];
        const __u64 is_other =
            xl_mask_below(0, flow.fingerprint ^ fingerprint % XL_FLOW_FINGERPRINTS);

        least = xl_lesser(least, ((xl_flow_rank(flow) + 1ULL) & is_other) * XL_FLOW_WAYS + way);
    }
    return least % XL_FLOW_WAYS;
}

/* Fails if another CPU has just taken the same way. */
XL_INLINE bool xl_flow_put(struct xl_flow_bucket *bucket, union xl_flow flow)
{
    union xl_flow *place = &bucket->way[xl_flow_way_for(bucket, flow.fingerprint)];
    const __u64 word = place->word;

    return __sync_val_compare_and_swap(&place->word, word, flow.word) == word;
}

/* How many port times a mark has left. It wraps, so an old one seems alive one day in twenty. */
XL_INLINE __u32 xl_port_time_left(__u16 until, __u32 now)
{
    const __u16 left = until - (now >> XL_PORT_TIME_SHIFT);

    return left <= (XL_FLOW_ESTABLISHED >> XL_PORT_TIME_SHIFT) + 2 ? left : 0;
}

XL_INLINE void xl_keep_port_open(__u16 *until, __u32 end, __u32 now)
{
    const __u16 needed = (end >> XL_PORT_TIME_SHIFT) + 1;

    if (xl_port_time_left(*until, now) < xl_port_time_left(needed, now))
        *until = needed;
}

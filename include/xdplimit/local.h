/*
 * What this side is: the addresses and Ethernet stations of this host and of all behind it. The
 * egress program learns them, and commands add the host's own. They are kept as flows are.
 */
#pragma once

#include "xdplimit/flow.h"

#define XL_LOCAL_BUCKETS 4096

/* The first are for the host's own. Each challenge looks there, so they must stay in the cache. */
#define XL_OWN_BUCKETS 256

/* In flow times: twice as long as a switch remembers a silent station. */
#define XL_LOCAL_LIFETIME 600

enum xl_local_kind {
    XL_LOCAL_OWN, /* an address of the host, or the broadcast address of one of its networks */
    XL_LOCAL_BROADCAST, /* the latter */
    XL_LOCAL_FORWARDED, /* the source of packets that the host has forwarded */
    XL_LOCAL_STATION,   /* the source of frames that have left by one link */
    XL_LOCAL_KINDS,
};

/* `place` is the link of a station, or else the inode of the network namespace. */
XL_INLINE __u64 xl_local_mark(const volatile struct xl_seed *seed, __u64 high, __u64 low,
                              enum xl_local_kind kind, __u32 place)
{
    return xl_hash(seed, high, low, place * XL_LOCAL_KINDS + kind) * XL_LOCAL_KINDS + kind;
}

/* A mark's lowest bits are its kind. */
XL_INLINE __u32 xl_local_bucket_of(__u64 mark)
{
    return mark % XL_LOCAL_KINDS <= XL_LOCAL_BROADCAST
               ? xl_scale(mark, XL_OWN_BUCKETS)
               : XL_OWN_BUCKETS + xl_scale(mark, XL_LOCAL_BUCKETS - XL_OWN_BUCKETS);
}

/* Where a frame goes on an Ethernet link. */
struct xl_next_hop {
    __u16 station[3];
    __u16 vlan; /* the control information of an 802.1Q tag, or 0 for no tag */
};

/*
 * How this side answers what comes from one station to one address, where that is not straight
 * back: through a gateway in place of a load balancer, or with a tag that XDP is not shown.
 */
struct xl_return_path {
    __u64 key;
    struct xl_next_hop hop;
};

#define XL_RETURN_PATHS 4096

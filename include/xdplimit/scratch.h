/* Maps that only the kernel side reads. They hold hints, which any release may start afresh. */
#pragma once

#include "xdplimit/base.h"

#define XL_WATCHED_PORTS 256
#define XL_FRAGMENTS     8192

/* What lookups on one port outside the ephemeral range have found of late. */
struct xl_port_watch {
    __u32 port; /* and its protocol */
    __u32 misses;
    __u64 window_end_ms;
};

struct xl_cpu {
    __u32 heir; /* the program to which the packet in hand was left */
    __u32 unused;
    __u64 updates_until_us; /* these two pace `sources` */
    __u64 new_keys_until_us;
    struct xl_port_watch ports[XL_WATCHED_PORTS];
};

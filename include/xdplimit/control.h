/* What steers a limiter: the one value of the map `control`, and what is fixed in each program. */
#pragma once

#include "xdplimit/counters.h"
#include "xdplimit/filter.h"
#include "xdplimit/ledger.h"
#include "xdplimit/policy.h"

/* Raise it, and add a migration, when the layout or the meaning of a pinned map changes. */
#define XL_FORMAT_VERSION 1

#define XL_BANKS            2
#define XL_MAX_HAND_BANS    131072
#define XL_REASON_SIZE      80
#define XL_IFNAME_SIZE      16
#define XL_PIN_PATH_SIZE    256
#define XL_BAN_LENGTH_WORDS 3

#define XL_BAN_MARKS 65536

/* An address's mark depends on this many of its first bits. */
XL_INLINE __u32 xl_ban_mark_bits(enum xl_family family)
{
    return family == XL_IPV4 ? 16 : 32;
}

XL_INLINE __u16 xl_ban_mark(enum xl_family family, __u64 high)
{
    return (__u16)(high >> 48 ^ (family == XL_IPV4 ? 0 : high >> 32));
}

/* Fixed when a limiter is created. */
struct xl_geometry {
    struct xl_seed seed;
    struct xl_extent tables[XL_TABLES];
    __u32 sources;
    __u32 filter_buckets;
    __u32 tick_ns;
    __u32 memo_lines; /* of each CPU; a power of two */
};

/*
 * Which program judges an interface's packets, while two may be attached to it. One store changes
 * both fields.
 */
union xl_duty {
    struct {
        __u32 owner;
        __u32 heir; /* not 0: the owner leaves each packet to this program, which runs after it */
    };
    __u64 word;
};

/* An attached interface. Free if `name` is empty. */
struct xl_link {
    char name[XL_IFNAME_SIZE];
    __u64 netns; /* its network namespace's inode number */
    __u32 ifindex;
    __u8 wanted_mode; /* enum attach_mode, as asked for */
    __u8 mode;        /* and as attached */
    __u8 conntrack;   /* its program can ask conntrack */
    __u8 unused;
};

/* Takes the place of the clocks, and learns what the program saw. Only for private limiters. */
struct xl_probe {
    __u64 now_ms;
    __u32 frame_length; /* of a frame that was captured in part, or 0 */
    __u8 is_ip;
    __u8 family;
    __u8 reason;   /* enum xl_reason */
    __u8 is_reply; /* take it as one, with no lookup */
    struct xl_address source;
    __u32 bytes;
    __u32 refuser; /* one more than the number of the rule that refused, or 0 */
    __u64 rules;   /* that judged the packet */
};

enum xl_cluster_state {
    XL_CLUSTER_NONE,
    XL_CLUSTER_CONNECTED,
    XL_CLUSTER_CUT_OFF,
};

/* What `serve` last said of Redis. It says so at least once a second. */
struct xl_cluster {
    __u64 reported_ms;
    __u32 state; /* enum xl_cluster_state */
    __u32 unused;
    char fault[XL_REASON_SIZE];
};

struct xl_control {
    __u32 format_version; /* first in every format */
    __u32 next_id;        /* for rules and programs; ids are never used again */
    __u64 generation;     /* its lowest bit is the bank in force: one store changes the policy */
    __u64 pardons; /* counts the times that a block was lifted early, which ends cached refusals */
    __u64 bans_end_ms; /* no ban by a rule lasts past this */
    __u64 hand_bans_end_ms;
    __u64 hand_ban_lengths[XL_FAMILIES][XL_BAN_LENGTH_WORDS]; /* a bit for each length in use */
    __s64 tai_offset_ms;
    struct xl_geometry geometry;
    union xl_duty duties[XL_MAX_LINKS];
    __u64 rule_bans_end_ms[XL_RULE_SLOTS];
    struct xl_link links[XL_MAX_LINKS];
    struct xl_probe probe;
    __u64 next_event;
    __u64 loaded_utc_ms;
    __u64 hand_bans_serial; /* counts the commands that changed bans by hand */
    struct xl_cluster cluster;
    __u64 cluster_place; /* how far `serve` has read in the servers' common log */
    __u64 spare[113];
    __u64 hand_ban_marks[XL_BAN_MARKS / 64]; /* spare most sources the lookups */
};

struct xl_hand_ban_key {
    struct xl_address address;
    __u32 family;
    __u32 prefix_length;
};

enum xl_ban_flag {
    XL_BAN_SHARED = 1, /* holds on every server */
    XL_BAN_UNSENT = 2, /* the others have yet to hear of it; with an end of 0, that it was lifted */
};

struct xl_hand_ban {
    __u64 end_ms;
    __u64 start_utc_ms;
    __u32 flags; /* enum xl_ban_flag */
    __u32 unused;
    char reason[XL_REASON_SIZE];
};

/*
 * Marks a program as a limiter's, so that `unload` finds it with no pins to go by. The same in
 * every format, at the start of the program's read-only data.
 */
struct xl_identity {
    __u64 magic;
    __u64 pin_device;
    char pin_path[XL_PIN_PATH_SIZE];
    __u32 instance;
    __u32 link;
};

#define XL_MAGIC 0x74696d696c706478ULL /* "xdplimit" */

/* Constants of one loaded program. The verifier removes the code that they rule out. */
struct xl_setup {
    struct xl_identity identity;
    struct xl_geometry geometry;
    struct xl_filter_shape filter;
    __u32 tick_ms;  /* if a tick is whole milliseconds, else 0 */
    bool ethernet;  /* frames start with an Ethernet header */
    bool sockets;   /* replies are looked up */
    bool conntrack; /* in conntrack too */
    bool probed;    /* control.probe is in use */
};

_Static_assert(sizeof(struct xl_control) == 20720, "the control block is stored");
_Static_assert(sizeof(struct xl_hand_ban) == 104, "bans are stored");

/* What steers a limiter: the one value of the map `control`, and what is fixed in each program. */
#pragma once

#include "xdplimit/clock.h"
#include "xdplimit/counters.h"
#include "xdplimit/ledger.h"
#include "xdplimit/samples.h"

/* Raise it, and add a migration, when the layout or the meaning of a pinned map changes. */
#define XL_FORMAT_VERSION 3

#define XL_BANKS            2
#define XL_MAX_HAND_BANS    131072
#define XL_REASON_SIZE      80
#define XL_IFNAME_SIZE      16
#define XL_PIN_PATH_SIZE    256
#define XL_BAN_LENGTH_WORDS 3
#define XL_OPEN_HANDS       16

#define XL_BAN_MARK_BITS 21
#define XL_BAN_MARKS     (1U << XL_BAN_MARK_BITS)

/* A prefix's bit in a Bloom filter of the bans by hand. A collision only costs a lookup. */
XL_INLINE __u32 xl_ban_mark(__u64 high, __u64 low, __u32 length)
{
    const __u64 mixed = high ^ (low + length) * XL_GOLDEN_RATIO;

    return (__u32)((mixed ^ mixed >> 32) * XL_GOLDEN_RATIO >> (64 - XL_BAN_MARK_BITS));
}

/* Fixed when a limiter is created or resized. */
struct xl_geometry {
    struct xl_seed seed;
    struct xl_extent tables[XL_TABLES];
    __u32 sources;
    __u32 tick_ns;
    __u32 filter_lines;
    __u32 cache_lines;     /* of each CPU; a power of two */
    __u32 flow_buckets;    /* of each origin */
    __u32 regular_buckets; /* and as many for proofs, for tickets and for customers */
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
    __u8 wanted_mode;      /* enum attach_mode, as asked for */
    __u8 mode;             /* and as attached */
    __u16 lost_challenges; /* real clients that never got theirs, since one last answered */
};

/* Takes the place of the clocks, and learns what the program saw. Only for private limiters. */
struct xl_probe {
    __u64 now_ms;
    __u32 frame_length; /* of a frame that was captured in part, or 0 */
    __u8 is_reply;      /* take it as one, with no lookup */
    __u8 is_ip;
    __u8 family;
    __u8 answers;      /* take a challenge of it as answered */
    __u8 is_connected; /* take it as of an open connection */
    __u8 describes;    /* fill in `sample` */
    __u8 unused[6];
    struct xl_address source;
    struct xl_verdict verdict;
    __u64 bytes;
    struct xl_sample sample;
};

enum xl_cluster_state {
    XL_CLUSTER_NONE,
    XL_CLUSTER_CONNECTED,
    XL_CLUSTER_CUT_OFF,
    XL_CLUSTER_RESTORING, /* writing back counts that Redis lacks */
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
    __u64 unblocks;       /* counts the times that room came back early */
    __u64 bans_end_ms;    /* no ban by a rule lasts past this */
    __u64 hand_bans_end_ms;
    __u64 hand_ban_lengths[XL_FAMILIES][XL_BAN_LENGTH_WORDS]; /* a bit for each length in use */
    union xl_clock clock;
    __u64 answers_end_ms; /* no cookie holds past this */
    __u64 unused;
    __u64 secret[2]; /* behind the cookies */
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
    __u64 is_staged;     /* it has replaced a limiter whose maps may still have the usual pins */
    __u64 events_taken;  /* from that limiter's log */
    char backup_dir[XL_PIN_PATH_SIZE]; /* of the last `backup` or `restore` with no file, or "" */
    __u64 unused_since_format_2;
    __u32 held_slots[XL_TABLES][XL_ALL_SLOTS];   /* by rule slot */
    __u64 forgotten_ms[XL_TABLES][XL_ALL_SLOTS]; /* when an entry last went before its time */
    __u64 credits_end_utc_ms;                    /* no credit lasts past this */
    __u64 credits_serial;                        /* counts the commands that gave one */
    __u64 cluster_mailbox[32]; /* between commands and `serve`: see user/cluster/inquiry.h */
    __u64 request_entries;     /* how many have been given to slots */
    __u64 cluster_server;      /* which server `serve` last said that this is, or 0 */
    __u64
        translations_end_ms; /* no trace of a forwarded packet lasts past this: see bpf/egress.h */
    __u64 open_hands[XL_OPEN_HANDS]; /* by network namespace: see bpf/stages/open_connections.h */
    __u64 rule_bans_serial;          /* counts the bans by rules */
    struct xl_stats stats_taken;     /* from the counters of the limiter that it has replaced */
    __u64 spare[42 - XL_STATS_WORDS];
    char state_dir[XL_PIN_PATH_SIZE]; /* of the last `serve`, or "" */
    __u64 hand_ban_marks[XL_BAN_MARKS / 64];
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
    __u32 instance; /* these two are of the first interface that it serves */
    __u32 link;
};

#define XL_MAGIC 0x74696d696c706478ULL /* "xdplimit" */

/* What stands before the IP header. */
enum xl_framing {
    XL_FRAMING_ETHERNET,
    XL_FRAMING_NONE,
    XL_FRAMING_TUNNEL, /* outer headers of any length, as on a GRE device; TC only */
};

/* What a program knows of an interface that it serves. */
struct xl_served {
    __u64 station; /* its Ethernet address, as the bytes stand in memory */
    __u32 ifindex;
    __u32 instance;
    __u32 link;
    __u32 unused;
};

#define XL_SERVED_PLACES 512

/* Constants of one loaded program. The verifier removes the code that they rule out. */
struct xl_setup {
    struct xl_identity identity;
    struct xl_geometry geometry;
    __u32 netns;   /* the inode of its interfaces' network namespace */
    __u32 tick_ms; /* if a tick is whole milliseconds, else 0 */
    __u8 framing;  /* enum xl_framing */
    bool is_native;
    bool is_loopback;
    bool sees_decrypted; /* what IPsec has decrypted comes to its TC hook a second time */
    bool probed;         /* control.probe is in use */
    bool is_shared; /* each interface is at its index, modulo the places; else the one is at 0 */
    struct xl_served served[XL_SERVED_PLACES];
};

_Static_assert(sizeof(struct xl_hand_ban) == 104, "bans are stored");

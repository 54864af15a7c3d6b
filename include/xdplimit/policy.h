/*
 * A policy compiled for the packet path. A set of rules is a 64-bit mask, with the rules in the
 * order in which they judge: from the narrowest key to the widest.
 */
#pragma once

#include "xdplimit/usage.h"

#define XL_MAX_LINKS 256
#define XL_PROTOCOLS 256
#define XL_PORTS     65536

/* Twice the rules, so that a new policy can be set up beside the one in force. */
#define XL_RULE_SLOTS (2 * XL_MAX_RULES)

/* Ids below XL_FIRST_RULE_ID stand for what is no rule. */
enum xl_builtin_id {
    XL_ID_CONTROL = 1,
    XL_ID_FRAGMENTS,
    XL_ID_DENY,
    XL_ID_BAN,
    XL_ID_ALLOWANCE,
    XL_FIRST_RULE_ID = 16,
};

/* The guards that count per source stand after the rules, as rules with no counters. */
enum xl_guard_rule {
    XL_RULE_CONTROL = XL_MAX_RULES,
    XL_RULE_NEIGHBOURS, /* control traffic from the link, where all share one /64 */
    XL_RULE_FRAGMENTS,
    XL_ALL_RULES,
};

struct xl_rule {
    struct xl_limit limit;
    struct xl_limit strikes; /* refusals in a period that bring a ban */
    struct xl_address key_mask[XL_FAMILIES];
    __u64 ban_ms;
    __u32 id;        /* goes with the name: owns counters and bans */
    __u32 ledger_id; /* owns what was spent; new when that would change its meaning */
    __u8 unit;       /* enum xl_unit */
    __u8 action;     /* enum xl_action */
    __u8 sharing;    /* enum xl_sharing */
    __u8 per_key;
    __u8 leaky;
    __u8 position; /* in the policy as written */
    __u8 quick;    /* a bit for each family whose keys bpf/quick.h can judge */
    __u8 unused[3];
    __u16 revision; /* new when the limit changes */
    __u8 slot;      /* of its counters and its total */
    __u8 per_total;
    __u8 key_length[XL_FAMILIES]; /* per total: of a source, for the per-source counters */
    char name[XL_NAME_SIZE];
};

/* Token buckets that bound what a flood can make the limiter itself do. */
enum xl_allowance {
    XL_ALLOW_NEWCOMERS,
    XL_ALLOW_RETRIES,
    XL_ALLOW_CONTROL_NEWCOMERS,
    XL_ALLOW_BYSTANDERS, /* entries for what only observes or counts strikes */
    XL_ALLOW_RESETS,
    XL_ALLOW_REFUSAL_EVENTS,
    XL_ALLOW_BAN_EVENTS,
    XL_ALLOWANCES = 16,
};

enum xl_listed {
    XL_LISTED_ALLOW = 1,
    XL_LISTED_DENY = 2,
};

/* What holds from `first` up to the next span. */
struct xl_span {
    struct xl_address first;
    __u64 rules;  /* those whose prefixes or tiers hold the address */
    __u32 listed; /* enum xl_listed */
    __u32 unused;
};

/* The spans that an address in one bucket may lie in. */
struct xl_bucket {
    __u32 first;
    __u32 count;
};

/* The value of a `lists` map, which holds every address table of one policy. */
union xl_cell {
    struct xl_span span;
    struct xl_bucket buckets[4];
    __u64 marks[4];
};

#define XL_CELL_BUCKETS 4
#define XL_CELL_MARKS   256
#define XL_COARSE_MARKS 65536

/*
 * Lists flattened into sorted spans. Three indexes go by (address.high - base) >> shift: two
 * bitmaps that tell an unlisted address at once, and buckets that narrow the binary search.
 */
struct xl_address_table {
    __u64 base;
    __u64 reach; /* the greatest address.high - base that is listed */
    __u32 marks_cell;
    __u32 buckets_cell;
    __u8 coarse_shift;
    __u8 mark_shift;
    __u8 bucket_shift;
    __u8 unused[5];
    __u64 coarse[XL_COARSE_MARKS / 64];
};

struct xl_policy {
    __u64 all;
    __u64 enforcing;
    __u64 otherwise;
    __u64 connections;
    __u64 requests;
    __u64 replies;
    __u64 with_ports;
    __u64 with_source_ports;
    __u64 with_from;
    __u64 not_from;
    __u64 with_to;
    __u64 banning; /* may have bans in force */
    __u64 banning_all;
    __u16 first_ephemeral_port;
    __u8 bank; /* its own place in `policies`, `lists` and `documents` */
    __u8 has_lists;
    __u8 observe;
    __u8 guards; /* a bit for each enum xl_guard that is on */
    __u8 rule_count;
    __u8 unused;
    struct xl_rule rules[XL_ALL_RULES];
    struct xl_limit allowances[XL_ALLOWANCES];
    __u64 by_link[XL_MAX_LINKS];
    __u64 by_protocol[XL_PROTOCOLS];
    struct xl_address_table sources[XL_FAMILIES];
    struct xl_address_table destinations[XL_FAMILIES];
    __u64 by_port[XL_PORTS];
    __u64 by_source_port[XL_PORTS];
};

_Static_assert(sizeof(struct xl_rule) == 192, "rules are stored");
_Static_assert(sizeof(union xl_cell) == 32, "cells are stored");
_Static_assert(sizeof(struct xl_policy) == 1099312, "policies are stored");

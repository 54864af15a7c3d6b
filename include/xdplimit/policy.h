/*
 * A policy compiled for the packet path. A set of rules is a 64-bit mask, with the rules in the
 * order in which they judge: from the narrowest key to the widest.
 */
#pragma once

#include "xdplimit/usage.h"
#include "xdplimit/verdict.h"

#define XL_MAX_LINKS 256
#define XL_PROTOCOLS 256
#define XL_PORTS     65536

/* The well-known prefix, and those of `nat64` statements. */
#define XL_MAX_TRANSLATORS 5

/* Twice the rules, so that a new policy can be set up beside the one in force. */
#define XL_RULE_SLOTS (2 * XL_MAX_RULES)

/* Ids below XL_FIRST_RULE_ID stand for what is no rule. */
enum xl_builtin_id {
    XL_ID_CONTROL = 1,
    XL_ID_FRAGMENTS,
    XL_ID_DENY,
    XL_ID_BAN,
    XL_ID_OTHER_BUILTIN,
    XL_FIRST_RULE_ID = 16,
};

/*
 * The guards, and the bounds on what a flood can make the limiter itself do, are rules too. They
 * stand after the policy's own, and have a mask of their own. Each total comes before its guard's
 * limit for one source, because in a flood the total refuses with no search.
 */
enum xl_builtin_rule {
    XL_RULE_CONTROL_TOTAL = XL_MAX_RULES,
    XL_RULE_NEIGHBOURS_TOTAL,
    XL_RULE_SOLICITED_TOTAL,
    XL_RULE_FRAGMENTS_TOTAL,
    XL_RULE_CONTROL,
    XL_RULE_NEIGHBOURS, /* control traffic from the link, where all share one /64 */
    XL_RULE_SOLICITED,  /* control traffic about a flow of this side's */
    XL_RULE_FRAGMENTS,
    XL_RULE_NEWCOMERS,
    XL_RULE_SYN,
    XL_RULE_RETRANSMISSIONS, /* SYNs that get past that guard by being sent again */
    XL_RULE_CHALLENGES,
    XL_RULE_STRAYS,
    XL_RULE_RESETS,
    XL_RULE_REFUSAL_EVENTS,
    XL_RULE_BAN_EVENTS,
    XL_RULE_DENY, /* these two only count */
    XL_RULE_HAND_BAN,
    XL_ALL_RULES,
};

/* A built-in rule's slot follows those of the others. */
#define XL_BUILTIN_SLOT(number) (XL_RULE_SLOTS + (number)-XL_MAX_RULES)
#define XL_ALL_SLOTS            XL_BUILTIN_SLOT(XL_ALL_RULES)

struct xl_rule {
    struct xl_address key_mask[XL_SCOPES];
    __u8 key_length[XL_SCOPES]; /* per total: of a source, for the per-source counters */
    __u8 slot;                  /* of its counters and its total */
    __u32 id;                   /* goes with the name: owns counters and bans */
    __u32 ledger_id;            /* owns what was spent; new when that would change its meaning */
    __u16 revision;             /* new when the limit changes */
    __u8 unit;                  /* enum xl_unit */
    __u8 per_total;
    struct xl_limit limit;
    __u64 ban_ms;
    __u64 end_ms; /* XL_FOREVER unless it is temporary. `defend` raises it in place */
    __u8 reason;  /* enum xl_reason, for its refusals */
    __u8 action;  /* enum xl_action */
    __u8 sharing; /* enum xl_sharing */
    __u8 per_key; /* enum xl_keying */
    __u8 leaky;
    __u8 position; /* in the policy as written */
    __u8 per_destination;
    __u8 verified;
    struct xl_limit strikes; /* refusals in a period that bring a ban */
    char name[XL_NAME_SIZE];

    /* Only user space reads the rest. Rules for requests may share a budget, and so a ledger id. */
    char budget[XL_NAME_SIZE];
    __u8 budget_slot; /* stands for `slot` in the ledger; that of a rule for packets is the same */
    __u8 varies;      /* those who spend its budget may have another N than this rule's */
    __u8 has_burst;   /* its bucket's size is written, and so does not follow N */
    __u8 unused[13];  /* at a size of 256, the verifier of 6.12 would walk a tenth more */
};

enum xl_listed {
    XL_LISTED_ALLOW = 1,
    XL_LISTED_DENY = 2,
    XL_LISTED_TIER = 4,
};

/* What holds from `first` up to the next span. */
struct xl_span {
    struct xl_address first;
    __u64 rules;  /* those whose prefixes or tiers hold the address; for files, the tiers */
    __u32 listed; /* enum xl_listed */
    __u32 unused;
};

/* The spans that an address in one bucket may lie in. */
struct xl_bucket {
    __u32 first;
    __u32 count;
};

/*
 * Lists flattened into sorted spans. Three indexes go by (address.high - base) >> shift: two
 * bitmaps that tell an unlisted address at once, and buckets that narrow the binary search.
 */
struct xl_span_index {
    __u64 base;
    __u64 reach;      /* the greatest address.high - base that is listed */
    __u32 marks_cell; /* 0 if it has no spans */
    __u32 buckets_cell;
    __u8 coarse_shift;
    __u8 mark_shift;
    __u8 bucket_shift;
    __u8 unused;
    union {
        __u32 files_cell; /* in a table: the index of list files, or 0 */
        __u32 tiers_cell; /* in that: for each value of each byte of tiers, the rules naming one */
    };
};

/* The value of a `lists` map, which holds every address table of one policy. */
union xl_cell {
    struct xl_span span;
    struct xl_span_index index;
    struct xl_bucket buckets[4];
    __u64 marks[4];
    __u64 rules[4];
};

#define XL_CELL_RULES   4
#define XL_CELL_BUCKETS 4
#define XL_CELL_MARKS   256
#define XL_COARSE_MARKS 65536

/*
 * The addresses that statements name. Those of list files have spans of their own, which know no
 * rule and so outlast a change of rules. `base`, `reach` and `coarse` cover both.
 */
struct xl_address_table {
    struct xl_span_index index;
    __u64 coarse[XL_COARSE_MARKS / 64];
};

/* Blocks of 256 ports that match alike share their masks, so a scan of all ports stays in cache. */
struct xl_port_table {
    __u8 block_of[XL_PORTS / 256];
    __u64 blocks[XL_PORTS / 256][256];
};

/* IPv6 sources in this prefix stand for the IPv4 address inside them (RFC 6052). */
struct xl_translator {
    struct xl_address prefix;
    struct xl_address mask;
    __u64 length;
};

#define XL_PATTERN_SIZE  16
#define XL_PAYLOAD_REACH 64

/* Bytes at a place in a TCP or UDP payload. They end within XL_PAYLOAD_REACH. */
struct xl_pattern {
    __u8 bytes[XL_PATTERN_SIZE];
    __u8 size;
    __u8 offset;
};

/* From which lengths on a rule matches all, and none. Each may be XL_PORTS. */
struct xl_length_bounds {
    __u32 all_from;
    __u32 none_from;
};

/* For the matches that few policies use. A scoped allow has a bit, too, after those of the rules.
 */
struct xl_details {
    __u64 allows;
    __u64 with_protocol;
    __u64 with_exceptions;
    __u64 with_flags;
    __u64 with_icmp_type;
    __u64 with_payload;
    __u64 with_length;
    __u64 with_fragment;
    __u64 of_datagrams; /* a later fragment matches these as its first did */
    __u64 by_flags[256];
    __u64 by_ttl[256];
    __u64 by_icmp_type[XL_FAMILIES][256];
    struct xl_pattern patterns[XL_MAX_RULES];
    struct xl_length_bounds bounds[XL_MAX_RULES];
    struct xl_address_table exceptions[XL_FAMILIES];
    struct xl_port_table by_length;
};

struct xl_policy {
    /* Sets of rules. */
    __u64 all;
    __u64 enforcing;
    __u64 closed;       /* enforcing, with a limit of 0 */
    __u64 per_source;   /* enforcing, and not `pooled` */
    __u64 pooled;       /* enforcing, and `per total` or `per destination` */
    __u64 verified;     /* enforcing, and `verified`, unless the policy only observes */
    __u64 need_listing; /* their verdict depends on the source's tiers */
    __u64 otherwise;
    __u64 claiming; /* take what they match from `otherwise` */
    __u64 connections;
    __u64 bytes;
    __u64 requests;
    __u64 replies;
    __u64 with_ports;
    __u64 with_source_ports;
    __u64 with_from;
    __u64 not_from;
    __u64 with_to;
    __u64 with_details;
    __u64 strays;    /* match only TCP of no connection */
    __u64 temporary; /* match nothing from their end_ms on */
    __u64 automatic;
    __u64 banning; /* may have bans in force */
    __u64 banning_all;
    __u16 first_ephemeral_port;
    __u8 bank; /* its own place in `policies`, `lists` and `documents` */
    __u8 has_lists;
    __u8 observe;
    __u8 guards; /* a bit for each enum xl_guard that is on */
    __u8 rule_count;
    __u8 translator_count;
    __u8 generation; /* the low bits */
    __u8 samples;
    __u8 notes_senders; /* under any rule or none, for the sake of rules to come */
    struct xl_translator translators[XL_MAX_TRANSLATORS];
    struct xl_rule rules[XL_ALL_RULES];
    __u64 by_link[XL_MAX_LINKS];
    __u64 by_protocol[XL_PROTOCOLS];
    struct xl_address_table sources[XL_FAMILIES];
    struct xl_address_table destinations[XL_FAMILIES];
    struct xl_port_table by_port;
    struct xl_port_table by_source_port;
    struct xl_details details;
    __u64 per_key; /* sets of rules: those with an enum xl_keying, and those per customer */
    __u64 per_customer;
    __u64 for_strangers;     /* `otherwise` rules that leave open connections alone */
    __u64 newcomers_reserve; /* of that guard's room, for destinations that are not crowded */
    __u64 newcomers_step_us; /* a destination is crowded if they come to it more often than this */
    __u64 plain_totals;      /* the `pooled` rules that are `per total`, and not `verified` */
    __u64 open;              /* the rules on open connections, which keep no budget */
    __u64 budgeted;          /* the other enforcing ones */
    __u64 truncating;        /* the rules that say `truncate` */
    __u32 largest_lease[XL_ALL_RULES];
    __u32 open_digest; /* changes with what the `open` rules match */
};

/*
 * The rules whose bans touch what matches `rules`. Others may share an address with a listed key,
 * so what their requests earn does not fall on it.
 */
XL_INLINE __u64 xl_banning_rules(const struct xl_policy *policy, __u64 rules, bool has_key)
{
    const __u64 spared = has_key ? policy->requests & ~policy->per_key : 0;

    return (rules | (policy->banning_all & ~spared)) & policy->banning;
}

/* The IPv4 address in an IPv6 one. Bits 64 to 71 are no part of it, unless the prefix is a /96. */
XL_INLINE __u32 xl_embedded_ipv4(const struct xl_address *address, __u64 length)
{
    if (length > 64)
        return (__u32)address->low;
    return (__u32)((address->high << 32 | address->low << 8 >> 32) >> (64 - length) % 64);
}

_Static_assert(sizeof(struct xl_rule) == 264, "rules are stored");
_Static_assert(sizeof(union xl_cell) == 32, "cells are stored");

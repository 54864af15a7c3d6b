/* All that is known of the packet or request in hand. Each stage reads it and adds to it. */
#pragma once

#include "maps.h"

enum trait {
    HAS_PORTS = 1 << 0,
    PORTS_HIDDEN = 1 << 1,
    PROTOCOL_HIDDEN = 1 << 2,
    FIRST_FRAGMENT = 1 << 3,
    LATER_FRAGMENT = 1 << 4,
    OPENS_CONNECTION = 1 << 5, /* a SYN with no ACK */
    IS_ECHO = 1 << 6,          /* a ping or its answer; both ports are its identifier */
    IS_REPLY = 1 << 7,         /* a datagram keeps traits up to here */
    FOLLOWS_FIRST = 1 << 8,    /* a later fragment whose first was admitted */
    IS_ORPHAN = 1 << 9,        /* a later fragment with no known first */
    IS_CUT = 1 << 10,          /* a header goes on past the bytes that the program can read */
    HAS_API_KEY = 1 << 11,
    HAS_ICMP_TYPE = 1 << 12,
    IS_NOT_IP = 1 << 13,
};

/* What stages have found out. Some of it takes a lookup, so it is found only if asked for. */
enum finding {
    IN_TIER = 1 << 0,
    IS_CONNECTED = 1 << 1, /* of an open connection that the peer opened */
    IS_PROVEN = 1 << 2,    /* its source has completed a handshake or a challenge of late */
    HAS_ANSWERED = 1 << 3, /* for this very SYN */
    IS_RETRANSMITTED = 1 << 4,
    IS_SPARED = 1 << 5, /* by the syn guard, though that has no room */
    IS_ANSWER = 1 << 6,
    IS_REGULAR = 1 << 7,
    MEETS_SHORTAGE = 1 << 8,
    ESTABLISHES = 1 << 9, /* it is the first that is known to be connected */
    IS_STRAY = 1 << 10,   /* TCP that is no SYN, and of no connection */
    IS_SENIOR = 1 << 11,
    IS_ALLOWED = 1 << 14,
    IS_DENIED = 1 << 15, /* unless a scoped allow matches */
};

/* Evaluates `test` at most once for a packet. */
#define ONCE(packet, finding, test)                                                                \
    ({                                                                                             \
        if (!((packet)->checked & (finding)) && ((packet)->checked |= (finding), (test)))          \
            (packet)->found |= (finding);                                                          \
        (bool)((packet)->found & (finding));                                                       \
    })

/* Each has a pace of its own, so that a flood of one takes nothing from another. */
enum socket_lookup {
    SOCKETS_OF_REPLIES,
    SOCKETS_OF_FLOWS,
    SOCKETS_OF_STRAYS,
    SOCKET_LOOKUPS,
};

/* As on the wire. */
struct headers {
    struct xl_address source;
    struct xl_address destination;
    __u32 bytes; /* from the IP header on; of a merged packet, as its segments had */
    __u32 fragment_id;
    __be32 sequence; /* these two only of TCP */
    __be32 acknowledgment;
    __u16 source_port;
    __u16 port;
    __u16 traits; /* enum trait */
    union {
        __u8 tcp_flags;
        __u8 icmp_type;
    };
    __u8 transport_length; /* of its header */
    __u16 network_offset;
    __u16 transport_offset;
    __u8 family; /* enum xl_family */
    __u8 protocol;
    __u8 hop_limit;
    __u8 unused;
};

/* What one rule counts the packet under, and where that stands. */
struct key {
    struct xl_address address;
    __u64 hash;
    union {
        __u64 reserve; /* if its rule is among packet.reserving */
        __u64 credit;  /* if it is the budget of an API key or a customer */
    };
    __u32 owner;  /* as in struct xl_entry */
    __u32 name;   /* as in struct xl_cached */
    __u32 slot;   /* in the ledger, or XL_NO_SLOT */
    __u16 claims; /* of its group, when a claim began */
    __u8 table;   /* enum xl_table */
    __u8 unused;
};

/* Sets of rules: see details.h. */
struct detail_match {
    __u64 misses;
    __u64 unsure;
};

struct packet {
    struct headers ip;
    struct xl_address source; /* as the policy sees it: an IPv4 client behind NAT64 is that */
    struct xl_verdict verdict;
    __u64 now_ms;
    __u64 refused_until_ms; /* if a rule has refused it, and that is known */
    __u64 reserving;        /* the rules that keep part of their room from it */
    __u16 found;            /* these two are enum finding */
    __u16 checked;
    __u32 segments;
    __u16 stamp; /* changes whenever room may have come back early */
    __u8 family; /* these two are the source's */
    __u8 scope;
    __u8 is_untracked;
    __u8 is_noted;          /* the refusal in hand is nothing new: see XL_NOTED */
    __u8 is_observed;       /* an observing rule would have refused it */
    __u8 is_guarded;        /* an orphan that some enforcing rule might have matched */
    __u8 ppp_protocol_size; /* 0 unless it came in a PPPoE session */
    __u32 new_keys;         /* how many the ledger lacks */
    __u64 completed;        /* the `verified` rules of the handshake that it completes */

    /* These outlast the packet. */
    __u64 last_source; /* these three are of the last packet to reach the rules */
    __u32 last_refuser;
    __u16 was_repeated;
    __u16 was_stray; /* the last TCP packet that was looked up had no flow */
    __u64 random;
    __u64 utc_read_ms; /* the tick in which utc_ms was read */
    __u64 utc_ms;
    __u64 flushes_until_us; /* these three pace what is costly */
    __u64 new_counters_until_us;
    __u64 socket_lookups_until_us[SOCKET_LOOKUPS];
    __u64 challenge_tokens;
    struct cookie_key {
        __u64 word;
        __u64 span; /* one more than its number */
    } cookie_keys[2];

    struct xl_address api_key; /* these four only for a request */
    __u64 route_rules;
    __u64 key_rules;
    __u32 cost;

    struct detail_match details; /* these two only under rules with details */
    __u8 payload[XL_PAYLOAD_REACH];

    union {
        struct headers quoted; /* in an ICMP error */
        struct bpf_fib_lookup route;
        struct bpf_xfrm_state ipsec;
    };
    struct datagram orphans; /* that a first fragment has found waiting */
    struct key other_key;    /* of a ban, of strikes */
    struct key keys[XL_ALL_RULES];

    struct xl_address customer; /* the rest only for a request: see quotas.h */
    struct key credit_key;
    struct xl_limit limit;
    struct xl_usage usage;
    __u8 only_looks;
};

/*
 * Off the stack, of which 6.1 allows little. Each loaded program has its own, and runs to its end
 * before it runs again on that CPU.
 */
MAP(xdplimit_packet, PERCPU_ARRAY, 0, __u32, struct packet, 1);

/* A stage returns whether the packet goes on to the next. These three end its way. */
XL_INLINE bool refuse(struct packet *packet, enum xl_reason reason, __u32 refuser)
{
    packet->verdict.reason = reason;
    packet->verdict.refuser = refuser;
    return false;
}

XL_INLINE bool exempt(struct packet *packet)
{
    packet->verdict = (struct xl_verdict){};
    return false;
}

XL_INLINE bool allow(struct packet *packet)
{
    packet->found |= IS_ALLOWED;
    return exempt(packet);
}

XL_INLINE const struct xl_rule *rule_at(const struct xl_policy *policy, __u64 number)
{
    return &policy->rules[bounded(number, XL_ALL_RULES)];
}

XL_INLINE bool guard_is_on(const struct xl_policy *policy, enum xl_guard guard)
{
    return policy->guards >> guard & 1;
}

XL_INLINE __u32 cost_of(const struct packet *packet, const struct xl_rule *rule)
{
    if (FOR_REQUESTS)
        return packet->cost;
    return rule->unit == XL_BYTES ? packet->ip.bytes : packet->segments;
}

/* A per-CPU token bucket in one word, of 2,500 a second. */
XL_INLINE bool keep_pace(__u64 *spent_until_us, __u64 burst, __u64 now_ms)
{
    const __u64 interval_us = 400;

    if (*spent_until_us >= now_ms * 1000 + burst * interval_us)
        return false;
    *spent_until_us = xl_max(*spent_until_us, now_ms * 1000) + interval_us;
    return true;
}

XL_INLINE bool load_bytes(struct hook_context *context, __u32 offset, void *to, __u32 size)
{
    return (HOOK == HOOK_TC ? bpf_skb_load_bytes(context, offset, to, size)
                            : bpf_xdp_load_bytes((void *)context, offset, to, size)) == 0;
}

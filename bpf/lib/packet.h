/*
 * Each CPU's block: all that is known of the packet in hand, to which each stage adds, and what the
 * CPU keeps from packet to packet.
 */
#pragma once

#include "lib/maps.h"
#include "xdplimit/algorithm.h"
#include "xdplimit/headers.h"

/* What the stages find out, in their order. */
enum finding {
    IS_ANSWER = 1 << 0, /* to a challenge */
    IN_TIER = 1 << 1,
    IS_ALLOWED = 1 << 2,
    IS_DENIED = 1 << 3,           /* unless a scoped allow matches */
    IS_GUARDED_ORPHAN = 1 << 4,   /* an enforcing rule might have matched its datagram */
    IS_CONNECTED = 1 << 5,        /* of an open connection that the peer opened */
    ESTABLISHES = 1 << 6,         /* it is the first that is known to be connected */
    COMPLETES_HANDSHAKE = 1 << 7, /* under the rules of packet.completed */
    IS_STRAY = 1 << 8,            /* TCP that is no SYN, and of no connection */
    IS_BANNED = 1 << 9,           /* though control traffic goes on to its guard */
    IS_PROVEN = 1 << 10,          /* its source has completed a handshake or a challenge of late */
    IS_SENIOR = 1 << 11,          /* its source has been sending for long */
    HAS_ANSWERED = 1 << 12,       /* a challenge of this very SYN */
    IS_RETRANSMITTED = 1 << 13,   /* a SYN that the syn guard has turned away before */
    IS_SPARED = 1 << 14,          /* by the syn guard */
    LACKS_ROOM = 1 << 15,         /* under the refuser, whose key tells until when */
    IS_UNTRACKED = 1 << 16,       /* it has lost every race for an entry */
    IS_WEIGHED = 1 << 17,         /* packet.weight is set */
    FINDS_NO_PLACE = 1 << 18,     /* under an `open` rule */
    IS_TRUNCATED = 1 << 19,       /* it is a query whose reply is drafted, and may be sent */
};

/* What one rule counts the packet under, and where that stands. */
struct key {
    struct xl_address address;
    __u64 hash;
    __u64 blocked; /* xl_entry.blocked_until_ms, as last seen */
    __u32 owner;   /* as in struct xl_entry */
    __u32 name;    /* as in struct xl_cached */
    __u32 slot;    /* in the ledger, or XL_NO_SLOT */
    __u16 claims;  /* of its group, when a claim began */
    __u8 table;    /* enum xl_table */
};

enum terms {
    TERMS_PLAIN,
    TERMS_RESERVING, /* it must leave the reserve */
    TERMS_IMPOSED,   /* it is charged even if there is no room */
};

/* What is asked of one entry of the ledger. */
struct charge {
    __u64 reserve;
    __u32 cost;
    __u32 wanted; /* as a lease */
    __u32 terms;  /* enum terms */
    __u32 leased; /* these two are set by the ledger */
    struct xl_receipt receipt;
};

/* One key's traffic on this CPU in this tick, and the room taken ahead for it: see leases.h. */
struct lease {
    __u64 id;
    __u32 used;
    __u32 left;
    __u32 regulars; /* packets */
    __u32 rule;     /* the rest is set when room is taken, so as to give back what is left */
    __u64 unblocks; /* as in struct xl_control */
    struct xl_receipt receipt;
    struct key key;
};

/* One for each total, and then those that keys share. */
#define KEYED_LEASES 128
#define LEASES       (XL_ALL_RULES + KEYED_LEASES)

/* Work too costly for each packet of a flood. Each kind has an allowance of its own. */
enum chore {
    ASK_SOCKET_OF_REPLY,
    ASK_SOCKET_OF_HANDSHAKE,
    ASK_SOCKET_OF_STRAY,
    ASK_SOCKET_OF_OPEN,
    NOTE_CHALLENGED_SOURCE,
    COUNT_NEW_SOURCE,
    FLUSH_COUNTS,
    ADD_COUNTER,
    CHORES,
};

struct cookie_key {
    __u64 word;
    __u64 span; /* one more than its number */
};

/* So many SYNs of one source wait to be looked up together: see stages/challenges.h. */
#define HELD_SYNS 8

struct held_syn {
    struct xl_address source;
    __be32 sequence;
    __u16 source_port;
    bool is_retransmitted;
};

struct held_syns {
    __u64 target; /* a hash of their source, destination and port */
    __u32 next;
    struct held_syn syns[HELD_SYNS];
};

#define RECENT_SOURCES 256

/* What outlasts a packet. */
struct cpu {
    /* start_tick() renews these. */
    __u64 link_rules;   /* those that apply on this interface */
    __u64 refusers;     /* the rules that have refused a packet in this tick */
    __u32 spent_guards; /* likewise, the built-in totals, from XL_MAX_RULES on */
    __u32 last_cause;   /* of a drop in this tick */
    __u32 syns_past_bound;
    __u32 first_cache_line;
    __u64 sample_chances[XL_STREAMS]; /* in 2^63 */
    __u8 weight_shifts[XL_STREAMS];   /* which stand for those */
    bool has_leases;
    __u32 allowances[CHORES];

    __u64 random;
    __u32 figures[XL_COUNTED_FIGURES]; /* since its last sample */
    __u64 utc_read_ms;                 /* the tick in which utc_ms was read */
    __u64 utc_ms;
    __u64 learnt_source; /* of the last packet that left: see egress.h */
    struct cookie_key cookie_keys[2];
    struct held_syns held;
    __u16 recent_sources[RECENT_SOURCES]; /* their fingerprints */
};

/* What the lists say of an address: see struct xl_span. */
struct listing {
    __u64 rules;
    __u32 listed;
};

/* Sets of rules: see stages/details.h. */
struct detail_match {
    __u64 misses;
    __u64 unsure;
};

struct packet {
    struct headers ip;
    struct xl_address source; /* as the policy sees it: an IPv4 client behind NAT64 is that */
    __u64 source_hash;
    struct xl_verdict verdict;
    __u64 now_ms;
    __u64 reserving; /* the rules that keep part of their room from it */
    __u64 objectors; /* the observing rules that would have refused it */
    __u64 caps;      /* the `open` rules that match it, which apply only to a SYN */
    __u32 found;     /* enum finding */
    __u32 segments;
    __u16 stamp; /* changes whenever room may have come back early */
    __u8 family; /* these two are the source's */
    __u8 scope;
    __u8 ppp_protocol_size; /* 0 unless it came in a PPPoE session */
    __u8 new_keys;          /* how many the ledger lacks */
    __u8 weight;            /* in the counters of its source: see weigh_packet() */
    __u16 served_place;     /* of its interface, in a shared program */
    struct cpu cpu;

    struct listing listing; /* from the last search */
    struct charge charge;
    struct key keys[XL_ALL_RULES];
    struct key other_key;    /* of a ban, of strikes or of handshakes */
    __u64 completed;         /* the `verified` rules of the handshake that it completes */
    struct xl_places places; /* taken for its connection; empty between packets */
    __u32 places_taken;

    struct detail_match details; /* these two only under rules with details */
    __u8 payload[XL_PAYLOAD_REACH];
    struct datagram orphans; /* that a first fragment has found waiting */
    struct headers quoted;   /* in an ICMP error, or of a connection under review */
    struct bpf_fib_lookup route;
    struct bpf_xfrm_state ipsec;

    struct lease leases[LEASES];
};

/*
 * Off the stack, of which 6.1 allows little. Each loaded program has its own, and runs to its end
 * before it runs again on that CPU.
 */
MAP(xdplimit_packet, PERCPU_ARRAY, 0, __u32, struct packet, 1);

/* The first thing done with a packet. */
XL_INLINE void find_interface(const struct hook_context *context, struct packet *packet)
{
#if HOOK == HOOK_TC
    if (setup.is_shared)
        packet->served_place = context->ifindex;
#else
    if (setup.is_shared)
        packet->served_place = context->ingress_ifindex;
#endif
}

XL_INLINE const volatile struct xl_served *interface_of(const struct packet *packet)
{
    return setup.is_shared ? setup.served + bounded(packet->served_place, XL_SERVED_PLACES)
                           : setup.served;
}

XL_INLINE __u8 link_of(const struct packet *packet)
{
    return interface_of(packet)->link;
}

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

/* XDP runs before packets are merged. */
XL_INLINE __u32 segments_of(const struct packet *packet)
{
    return HOOK == HOOK_TC ? packet->segments : 1;
}

XL_INLINE __u32 cost_of(const struct packet *packet, const struct xl_rule *rule)
{
    return rule->unit == XL_BYTES ? packet->ip.bytes : segments_of(packet);
}

XL_INLINE void set_source(struct packet *packet, const struct xl_address *address,
                          enum xl_family family)
{
    const enum xl_scope scope = xl_scope_of(family, address->high);

    packet->source_hash = xl_source_hash(&setup.geometry.seed, address, family, scope);
    packet->source = *address;
    packet->family = family;
    packet->scope = scope;
}

/* Returns whether the chore may be done. */
XL_INLINE bool take_allowance(struct packet *packet, enum chore chore)
{
    if (!packet->cpu.allowances[chore])
        return false;
    packet->cpu.allowances[chore]--;
    return true;
}

#define CERTAIN (1ULL << 63)

/* Returns true with a chance in 2^63. The generator is Knuth's; only its top bits count. */
XL_INLINE bool draw_lot(struct packet *packet, __u64 chance)
{
    packet->cpu.random = packet->cpu.random * 6364136223846793005ULL + 1;
    return packet->cpu.random >> 1 < chance;
}

XL_INLINE bool load_bytes(struct hook_context *context, __u32 offset, void *to, __u32 size)
{
    return (HOOK == HOOK_TC ? bpf_skb_load_bytes(context, offset, to, size)
                            : bpf_xdp_load_bytes((void *)context, offset, to, size)) == 0;
}

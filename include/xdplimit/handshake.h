/*
 * The TCP handshakes that peers have begun. They stand apart from flows, so that a SYN flood pushes
 * out no connection, and go by the peer's address and port alone, so that it does not matter where
 * this side translates its own. CPUs write them without a lock; a lost one is learnt again from the
 * connection's next outgoing packet.
 */
#pragma once

#include "xdplimit/local.h"

/* With 10,000 SYNs let in a second, one handshake in 2,000 is lost in a round trip of 100 ms. */
#define XL_HANDSHAKE_LINES 32768
#define XL_HANDSHAKE_WAYS  2

#define XL_HANDSHAKE_MS 120000

struct xl_handshake {
    __u32 fingerprint;
    __u32 end_ms;           /* the low bits */
    __u64 rules;            /* the `verified` ones that its SYN was charged to */
    __be32 next;            /* the peer's next sequence number; once answered, this side's */
    struct xl_next_hop hop; /* of the answer */
    __u8 link;              /* likewise */
    __u8 generation;        /* the low bits of that which numbers `rules` */
    __u8 is_answered;       /* this side has sent a SYN-ACK */
    __u8 missed_challenge;  /* its SYN was challenged in vain, and then sent again */
};

struct xl_handshake_line {
    struct xl_handshake way[XL_HANDSHAKE_WAYS];
};

/* The lowest byte of each fingerprint in so many lines. Most strays need read no more than this. */
#define XL_HANDSHAKE_GROUP 4

struct xl_handshake_tags {
    __u8 line[XL_HANDSHAKE_GROUP][XL_HANDSHAKE_WAYS];
};

_Static_assert(sizeof(struct xl_handshake_line) == 64, "one cache line");

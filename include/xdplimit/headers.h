/* What the parser finds in a packet. */
#pragma once

#include "xdplimit/base.h"

/* What the headers show. */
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
    HAS_ICMP_TYPE = 1 << 11,
    IS_NOT_IP = 1 << 12,
    MAY_BE_REPLY = 1 << 13, /* UDP, TCP that opens nothing, or the answer to a ping */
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
};

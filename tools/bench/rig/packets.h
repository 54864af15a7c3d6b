/* The frames that floods are made of. */
#pragma once

#include <sys/uio.h>

#include "lab/frame.h"

enum packet {
    PACKET_UDP,
    PACKET_UDP_ANY_PORT,
    PACKET_SYN,
    PACKET_ACK,
    PACKET_RST,
    PACKET_SYN_ACK,
    PACKET_ANY_FLAGS,
    PACKET_SEGMENT, /* of a connection that connections_open() made */
    PACKET_PING,
    PACKET_NTP_ANSWER,
    PACKET_AMPLIFIED,     /* memcached, SSDP and CLDAP answers, at any port */
    PACKET_DNS_FRAGMENT,  /* each answer takes ANSWER_FRAGMENTS frames in a row */
    PACKET_ICMP_ERROR,    /* all about one flow */
    PACKET_ICMP_ANY_FLOW, /* each about another */
    PACKET_ANY_PROTOCOL,  /* GRE for one half, and any but TCP, UDP and ICMP for the other */
    PACKET_MIXED,         /* SYNs, ACKs, pings, NTP answers and UDP at any port */
};

enum {
    FIRST_EPHEMERAL_PORT = 32768,
    EPHEMERAL_PORTS = 28232,
    ANSWER_FRAGMENTS = 3,
    /* The first sequence numbers of every connection. */
    CLIENT_SEQUENCE = 1000000,
    SERVER_SEQUENCE = 2000000,
};

struct packet_order {
    enum packet packet;
    uint32_t noise; /* decides all that is random in it */
    uint32_t nth;   /* among the fragments of its datagram, or the segments of its connection */
    struct iovec payload; /* of PACKET_UDP */
};

/* Turns a UDP frame into the packet. An ICMP error's payload goes in `quoted`. */
void packet_shape(struct frame *frame, struct packet_order order, struct wire *quoted);

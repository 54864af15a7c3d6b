/* Frames, built byte by byte from the RFCs' layouts. What a description leaves out is ordinary. */
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>

#include "policy/text/address.h"

enum {
    FRAME_CAPACITY = 2048,
    ETHERNET_SIZE = 14,
    TAG_SIZE = 4,
    PPPOE_SIZE = 8, /* with the PPP protocol field */
    CLIENT_PORT = 40000,
    SEQUENCE = 0x1234ffff,
};

/* Where a frame goes and comes from, unless it says otherwise. */
#define OWN_MAC  0x020000000001
#define PEER_MAC 0x020000000002

enum fragment {
    WHOLE,
    FIRST_FRAGMENT,
    LATER_FRAGMENT,
    ATOMIC_FRAGMENT, /* IPv6: a fragment header on a whole packet */
};

struct frame {
    struct prefix from;
    const char *to;
    struct prefix to_address; /* instead of `to`, where parsing it each time is too slow */
    uint8_t protocol;         /* IPPROTO_ICMP stands for ICMPv6 too */
    uint8_t tcp_flags;
    uint16_t port;
    uint16_t source_port;
    uint8_t icmp_type;
    uint8_t icmp_code;
    uint32_t sequence;
    uint32_t acknowledgment;
    /* Follows the transport header, or in a fragment replaces it. Any more bytes are zeros. */
    const void *payload;
    uint32_t size; /* IP bytes. Past FRAME_CAPACITY, the rest is only claimed */
    uint16_t payload_size;
    uint8_t hop_limit;
    uint8_t traffic_class; /* which no rule can match, so that it can tell test traffic apart */

    uint64_t to_mac;
    uint64_t from_mac;
    uint16_t ether_type; /* for what is not IP; with `pppoe`, the PPP protocol */
    bool broadcast;
    uint8_t tags;    /* all but the innermost are 802.1ad */
    bool pppoe;      /* a session frame, inside any tags */
    uint8_t options; /* IPv4 option words, or IPv6 extension headers of each kind in turn */
    enum fragment fragment;
    uint32_t datagram;        /* the fragments' id, of which IPv4 has the low 16 bits */
    uint16_t fragment_offset; /* of a later fragment, in bytes: a multiple of 8 */
    bool more_fragments;      /* a later fragment that is not the last */
    uint8_t next_header;      /* what an IPv6 fragment header names, if not `protocol` */
    uint8_t cut;              /* bytes taken off the end of the packet */
    uint8_t missing;          /* likewise, but the IP header still counts them */
    uint8_t padding;
    uint16_t segment_size; /* TC: a merged packet */
    uint16_t segments;
    bool is_reply;     /* as `replay` marks one */
    bool is_forwarded; /* going out: it comes from a guest */
};

struct wire {
    uint8_t bytes[FRAME_CAPACITY];
    uint32_t size;
    uint32_t claimed_size; /* or 0 */
    uint32_t network;      /* the offset of the IP header */
    uint32_t ip_bytes;
    uint32_t header_bytes; /* IP and transport */
};

void frame_build(const struct frame *frame, bool ethernet, struct wire *wire);

struct prefix frame_destination(const struct frame *frame);

/* An address or a prefix. */
struct prefix ip(const char *text);

/* Distinct sources for each number below 2^24: in 10.0.0.0/8, or each in its own /64. */
struct prefix nth_source(enum xl_family family, uint32_t number);

/* The Internet checksum's sum, folded: 0xffff over data that holds its own checksum. */
uint16_t ones_sum(const uint8_t *bytes, size_t size, uint32_t sum);

#define FRAME(source, ...) ((struct frame){.from = (source), __VA_ARGS__})
#define UDP(source, ...)   FRAME(source, .protocol = IPPROTO_UDP, .port = __VA_ARGS__)
#define TCP(source, ...)   FRAME(source, .protocol = IPPROTO_TCP, .port = __VA_ARGS__)
#define SYN(source, ...)   TCP(source, __VA_ARGS__, .tcp_flags = TH_SYN)
#define ICMP(source, ...)  FRAME(source, .protocol = IPPROTO_ICMP, .icmp_type = __VA_ARGS__)
#define PING(source)       ICMP(source, (source).family == XL_IPV4 ? 8 : 128)

/* The kinds of traffic whose cost is measured. */
#pragma once

#include "results.h"
#include "rig/flood.h"

enum traffic_id {
    SYN_ONE,
    SSH_ONE,
    SYN_NEW,
    SYN_BLOCK,
    ACK_NEW,
    SYN_ACK_REFLECTION,
    SCAN_ONE,
    SCAN_MANY,
    SCAN_NEW,
    NTP_REFLECTION,
    PING_BLOCK,
    ICMP_ERRORS,
    EVERYDAY_FLOODS,

    /* Chosen with no sight of the BPF programs. Do not tune those to them. */
    FIRST_UNTUNED = EVERYDAY_FLOODS,
    ANY_FLAGS = FIRST_UNTUNED,
    DNS_FRAGMENTS,
    AMPLIFIED,
    ANY_PROTOCOL,
    ICMP_ANY_FLOW,
    MIXED,
    CARPET,
    BOTNET,
    UNTUNED_END,

    SSH_BANNED = UNTUNED_END,
    SYN_LISTED,
    UDP_ONE,
    UDP_MANY,
    UDP_NEW,
    UDP_FEW,
    ACK_FEW,

    FIRST_PASSING,
    QUIC_FEW = FIRST_PASSING,
    QUIC_MANY,
    TCP_FEW,
    TCP_MANY,
    PASS_ONE,
    PASS_FEW,
    PASS_MANY,
    PASS_MANY_PORTS,
    PASS_UDP_ONE,
    PASS_UDP_FEW,
    PASS_ACK_FEW,
    TRAFFICS,
};

enum {
    SSH_PORT = 22
};

struct traffic_kind {
    struct label label;
    struct traffic traffic; /* With no family, and at the policy's own port unless it has one. */
    unsigned limit;         /* A second, where the policy leaves it open; 0 for the usual. */
};

extern const struct traffic_kind traffics[TRAFFICS];

/* Sends traffic through the relay, in phases between which the sources carry on where they were. */
#pragma once

#include <stdatomic.h>

#include "rig/napi.h"
#include "rig/packets.h"
#include "rig/sink.h"
#include "rig/sources.h"

struct traffic {
    enum packet packet;
    uint16_t port;
    enum xl_family family;
    enum pool pool;
    uint32_t sources; /* 0: every source is new. */
    bool adjacent;    /* The sources fill 256 networks, /24 or /48, rather than lie scattered. */
    bool twice;       /* Each source sends two frames in a row. */
    bool one_flow;    /* Each source keeps to one port. */
    bool two_cpus;
    bool lanes_apart;     /* Each CPU has `sources` of its own, as behind a NIC's hash. */
    bool is_carpet;       /* It goes to 256 neighbouring destinations. */
    struct prefix to;     /* The server, if its length is 0. */
    unsigned pace;        /* Frames a second on each CPU; 0: all that it can send. */
    struct iovec payload; /* of PACKET_UDP */
};

/* Lasts until both its frames and its seconds are reached. */
struct phase {
    enum mark mark;
    uint64_t frames;
    double seconds;
};

/* Aligned, so that the lanes do not fight over a cache line at every frame. */
struct flood_lane {
    _Alignas(64) const struct flood *flood;
    unsigned index;
    struct sources sources;
    uint32_t source;
    uint32_t serial;
    pthread_t sender;
    uint64_t sent;
    _Atomic uint64_t built; /* in this phase, or UINT64_MAX once that is over */
    struct wire quoted;     /* by an ICMP error */
};

struct flood {
    struct flood_lane lanes[LANES];
    struct traffic traffic;
    struct phase phase;
    double end;
    unsigned lane_count; /* may change between phases */
    bool in_step;        /* The CPUs receive at the same moments, rather than by chance. */
    uint32_t renewals;
};

void flood_prepare(struct flood *flood, const struct traffic *traffic);

/* Puts as many other sources in the place of a flood's own. */
void flood_renew_sources(struct flood *flood);

void flood_begin(struct flood *flood, struct phase phase);

/* Waits for the phase to end and the server to take its last frame. Returns the frames sent. */
uint64_t flood_finish(struct flood *flood);

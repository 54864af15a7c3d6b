/* Sends a flood through the lab, in phases between which the sources carry on where they were. */
#pragma once

#include <pthread.h>

#include "lab/frame.h"
#include "lab/napi.h"
#include "lab/sources.h"

/* In Linux's default range for outgoing connections. No socket has it. */
enum {
    EPHEMERAL_PORT = 50000
};

struct traffic {
    enum pool pool;
    uint32_t sources; /* 0: every source is new. */
    bool twice;       /* Each source sends two frames in a row. */
    bool ipv6;
    bool ephemeral;
    bool two_cpus;
    unsigned pace; /* Frames a second on each CPU; 0: all that it can send. */
};

/* Lasts until both its frames and its seconds are reached. */
struct phase {
    enum mark mark;
    uint64_t frames;
    double seconds;
};

struct flood_lane {
    const struct flood *flood;
    const struct napi_thread *receiver;
    int fd;
    struct sources sources;
    pthread_t sender;
    uint64_t sent;
};

struct flood {
    struct traffic traffic;
    struct phase phase;
    unsigned lane_count;
    unsigned running;
    struct flood_lane lanes[LANES];
};

#define AUTO_FLOOD CLEANUP(flood_finish)

void flood_prepare(struct flood *flood, const struct traffic *traffic, const struct lab *lab,
                   const struct napi *napi);
enum result flood_start(struct flood *flood, struct phase phase);

/* Waits for the phase to end and the server to take its last frame. Returns the frames sent. */
uint64_t flood_finish(struct flood *flood);

/* Calm traffic, and a flood on top of it, sent at a host and counted behind its limiter. */
#pragma once

#include "lab/attack.h"
#include "lab/command.h"
#include "lab/flooder.h"

struct throughput {
    uint64_t sent;
    uint64_t got_in;
};

struct stage_count {
    struct throughput calm;
    struct throughput flood;
};

struct stage {
    struct sender sender;
    int taps[2]; /* for calm traffic and for the flood; they see only what XDP has passed */
    struct mix mix;
    struct attacker attacker; /* with no attack, there is no flood */
    unsigned calm_rate;
    unsigned flood_rate;
};

/* Opens the UDP services of the mix on the host, too. */
void stage_open(struct stage *stage, struct sender sender, enum host host, const char *interface);

struct stage_count stage_run(struct stage *stage, double seconds);

/* For as long as a command takes. It must succeed. Returns its standard output. */
const char *stage_run_during(struct stage *stage, const char *command);

static inline double share_lost(struct throughput traffic)
{
    return traffic.sent > traffic.got_in
               ? (double)(traffic.sent - traffic.got_in) / (double)traffic.sent
               : 0;
}

/*
 * Counts and drops flood frames at the first hook that lies behind every contender, so that what
 * gets through costs little and is not told by the limiter itself. Clients go on to the socket.
 */
#pragma once

#include <stdint.h>

#include "xdplimit/base.h"

/* A frame's hop limit tells the sink whose it is. No policy here looks at it. */
enum mark {
    MARK_FLOOD = 57,
    MARK_WARM_UP = 58,
};

void sink_install(enum xl_family family);

/* Frames with MARK_FLOOD so far. */
uint64_t sink_count(void);

/* The packets of the first counter in an nftables table of the family inet. */
uint64_t counter_of(const char *table);

/*
 * Counts and drops flood frames at the first hook that lies behind every contender, so that what
 * gets through costs little and is not told by the limiter itself. Clients go on to the socket.
 */
#pragma once

#include <stdint.h>

#include "util/error.h"

struct sink_count {
    uint64_t flood;
    uint64_t warm_up;
};

enum result sink_install(void);
enum result sink_read(struct sink_count *count);

/*
 * Private mount and network namespaces for the whole process. All that it mounts, pins or attaches
 * goes when it ends, however it ends.
 */
#pragma once

#include "util/error.h"

#define SCRATCH  "/run"
#define XDPLIMIT SCRATCH "/xdplimit-under-test"

/* Afterwards XDPLIMIT runs `program`, with a pin folder of its own. */
enum result sandbox_enter(const char *program);

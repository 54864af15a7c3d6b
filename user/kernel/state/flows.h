/* The table of flows, as commands see it. */
#pragma once

#include "kernel/load/limiter.h"

/* Adds the flows that are open in the current network namespace, whose start no program saw. */
void flows_add_existing(const struct limiter *limiter);

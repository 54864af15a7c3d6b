/* The page /metrics, in Prometheus's text format. No label holds an address or a key. */
#pragma once

#include "serve/daemon.h"

#define desk_waiting(desk) dispatcher_waiting(daemon->dispatcher)

void metrics_print(struct daemon *daemon, FILE *out);

/* The page /metrics, in Prometheus's text format. No label holds an address or a key. */
#pragma once

#include "serve/daemon.h"

void metrics_print(struct daemon *daemon, FILE *out);

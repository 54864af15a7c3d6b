/* The page /metrics, in Prometheus's text format. No label holds an address or a key. */
#pragma once

#include "serve/daemon.h"

/* `limiter` is NULL if none is loaded. This takes longer the larger the host and the tables are. */
void metrics_print_limiter(const struct limiter *limiter, FILE *out);

void metrics_print_daemon(struct daemon *daemon, FILE *out);

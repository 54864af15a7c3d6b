/* Requests for /metrics. A thread reads the limiter for them, so that no check waits for that. */
#pragma once

#include "serve/daemon.h"

/* Borrows the daemon. */
enum result scrapes_open(struct daemon *daemon, struct scrapes **scrapes);

/* Gives the connection its reply, from a reading that begins no earlier than this call. */
void scrapes_submit(struct scrapes *scrapes, struct connection *connection);

/* Answers those that wait, so close it while the daemon's other parts are open. */
void scrapes_close(struct scrapes **scrapes);

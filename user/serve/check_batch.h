/*
 * POST /check-batch: all that an nginx worker has to ask at one time. The body has a line for each
 * request, with percent-encoded values. Fields of other names are ignored:
 *
 *     address=192.0.2.7&route=login&key=s3cret&only=route
 *
 * The response has a line for each, in the same order and with tabs between its fields: the status
 * that /check would give, the milliseconds for which the caller is to hold the request, and the
 * headers for the client. So no request in a queue keeps the rest of its batch waiting.
 *
 *     200<TAB>250<TAB>RateLimit-Limit: 20<TAB>RateLimit-Remaining: 14<TAB>RateLimit-Reset: 1
 */
#pragma once

#include "serve/daemon.h"

void check_batch_handle(struct daemon *daemon, struct connection *connection);

/*
 * POST /check-batch: all that a web server has to ask at one time. The body has a line for each
 * request, with percent-encoded values. Each `after` is a route, perhaps empty, under which it has
 * been charged already. Fields of other names are ignored:
 *
 *     address=192.0.2.7&method=POST&route=login&key=s3cret&cost=5&after=
 *
 * `subject` is X-Subject. `awaits=N` leaves out the rules that need the parts in N, an enum
 * late_part, and `awaited=N` asks those. A line with `settle=N&age=MS` and the other fields of an
 * earlier one adds N to what that was charged so long ago.
 *
 * The response has a line for each, in the same order and with tabs between its fields: the status
 * that /check would give, the milliseconds for which the caller is to hold the request, the headers
 * for the client, and those for the backend. So no request in a queue keeps its batch waiting.
 *
 *     200<TAB>250<TAB>RateLimit-Limit: 20<TAB>...<TAB>X-Customer: Acme<TAB>X-Tier: paid
 */
#pragma once

#include "serve/daemon.h"

void check_batch_handle(struct daemon *daemon, struct connection *connection,
                        const struct http_request *http);

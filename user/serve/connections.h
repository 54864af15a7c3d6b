/* An HTTP server with bounds on what clients can hold of it: connections, time and memory. */
#pragma once

#include <event2/event.h>

#include "serve/callers.h"
#include "serve/listener.h"
#include "serve/response.h"

struct connections;
struct connection;

/* The handler must see to one connection_reply(), now or later. Later, the request is gone. */
typedef void (*request_handler)(struct connection *connection, struct http_request *request,
                                void *argument);

/* Borrows the listeners, and raises the limit on open files. */
enum result connections_open(struct event_base *base, const struct listeners *listeners,
                             request_handler handler, void *argument,
                             struct connections **connections);

/* Accepts no more, and closes each connection after its next reply. */
void connections_drain(struct connections *all);

/* Whether a request is on its way that its caller would not repeat, if the connection closed. */
bool connections_expect_request(const struct connections *all);

/* For CLEANUP. Every request must have had its reply. */
void connections_close(struct connections **connections);

/* How many requests may wait for replies and still leave room to serve others. */
size_t connections_max_waiting(const struct connections *all);

size_t connections_count(const struct connections *all);

/* Judged at the first call, and the same for as long as the connection lasts. */
struct credentials connection_credentials(struct connection *connection,
                                          const struct callers *callers);

/* Finishes a response with a body, which may be "", and sends it. The connection may then be gone.
 */
void connection_reply(struct connection *connection, struct response *response, const char *type,
                      const char *body);

/* The same, for a response with no header of its own. */
void connection_reply_text(struct connection *connection, const char *status, const char *type,
                           const char *body);

/*
 * An HTTP server with bounds on what clients can hold of it. evhttp alone has none on connections,
 * on the time that a request may take, or on input that it is not yet parsing.
 */
#pragma once

#include "serve/response.h"
#include "util/error.h"

struct connections;
struct connection;

/* The handler must see to one connection_reply(), now or later. Later, the headers are gone. */
typedef void (*request_handler)(struct connection *connection, struct evhttp_request *request,
                                void *argument);

/* Takes over a listening socket, and raises the limit on open files. */
enum result connections_open(struct event_base *base, int listener, request_handler handler,
                             void *argument, struct connections **connections);

/* For CLEANUP. Every request must have had its reply. */
void connections_close(struct connections **connections);

/* How many requests may wait for replies and still leave room to serve others. */
size_t connections_max_waiting(const struct connections *all);

size_t connections_count(const struct connections *all);

/* The request that awaits its reply. It stays valid even if the client has hung up. */
struct evhttp_request *connection_request(const struct connection *connection);

/* The connection and its request may be gone afterwards. */
void connection_reply(struct connection *connection, const struct response *response);

/* The same, for a response with no header of its own. */
void connection_reply_text(struct connection *connection, const char *status, const char *type,
                           const char *body);

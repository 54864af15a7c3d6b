/* The daemon's pages: /check, /metrics and /health. */
#pragma once

#include "serve/daemon.h"

/* A request_handler. */
void http_handle(struct connection *connection, struct evhttp_request *request, void *daemon);

/* A reply_callback for what http_handle() gave the dispatcher. */
void http_deliver(void *connection, const struct reply *reply);

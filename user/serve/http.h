/* The daemon's pages. */
#pragma once

#include "serve/daemon.h"

/* A request_handler, whose argument is the daemon. */
void http_handle(struct connection *connection, struct http_request *request, void *argument);

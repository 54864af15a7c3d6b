/* The pages that a proxy asks about one request. `route` is the rest of the path. */
#pragma once

#include "serve/daemon.h"

enum check_page {
    PAGE_CHECK,
    PAGE_CHECK_ROUTE,
    PAGE_QUOTA,
    PAGE_SETTLE,
};

void check_page_handle(struct daemon *daemon, struct connection *connection,
                       const struct http_request *http, enum check_page page, const char *route);

void reply_unavailable(struct connection *connection);

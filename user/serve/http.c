#include "serve/http.h"

#include <string.h>

#include "serve/check_batch.h"
#include "serve/check_page.h"
#include "serve/scrapes.h"
#include "util/memory.h"

/* Otherwise it has had its reply. */
static bool admit_caller(struct daemon *daemon, struct connection *connection)
{
    const struct credentials credentials = connection_credentials(connection, daemon->callers);

    if (credentials.standing == CALLER_BELIEVED)
        return true;

    AUTO_FREE char *reason = callers_refuse(daemon->callers, credentials);

    connection_reply_text(connection, "403 Forbidden", PLAIN_TEXT, reason);
    return false;
}

static void send_health(struct daemon *daemon, struct connection *connection)
{
    if (view_refresh(&daemon->view))
        connection_reply_text(connection, "200 OK", PLAIN_TEXT, "");
    else
        reply_unavailable(connection);
}

static void refuse_method(struct connection *connection, const char *allowed)
{
    struct response response;

    response_start(&response, "405 Method Not Allowed");
    response_add(&response, "Allow", allowed);
    connection_reply(connection, &response, PLAIN_TEXT,
                     "use POST for /settle and /check-batch, and GET for the rest\n");
}

/* What follows `page` in the path, or NULL if the path is another page's. */
static const char *path_under(const char *path, const char *page)
{
    const size_t length = strlen(page);

    return strncmp(path, page, length) == 0 && (!path[length] || path[length] == '/')
               ? path + length
               : NULL;
}

/* The route in the path of a page that asks about one request, or NULL for any other page. */
static const char *find_check_page(const char *path, enum check_page *page)
{
    static const char *const pages[] = {[PAGE_CHECK] = "/check",
                                        [PAGE_CHECK_ROUTE] = "/check-route",
                                        [PAGE_QUOTA] = "/quota",
                                        [PAGE_SETTLE] = "/settle"};

    for (*page = 0; *page < ARRAY_SIZE(pages); ++*page) {
        const char *route = path_under(path, pages[*page]);

        if (route)
            return route;
    }
    return NULL;
}

void http_handle(struct connection *connection, struct http_request *request, void *argument)
{
    struct daemon *daemon = argument;
    enum check_page page;
    const char *route = find_check_page(request->path, &page);
    const bool is_batch = strcmp(request->path, "/check-batch") == 0;
    const bool is_posted = is_batch || (route && page == PAGE_SETTLE);

    if ((route || is_batch) && !admit_caller(daemon, connection))
        return;
    if (is_posted ? request->method != HTTP_POST
                  : request->method != HTTP_GET && request->method != HTTP_HEAD)
        refuse_method(connection, is_posted ? "POST" : "GET, HEAD");
    else if (is_batch)
        check_batch_handle(daemon, connection, request);
    else if (request->body_size)
        connection_reply_text(connection, "413 Content Too Large", PLAIN_TEXT, "send no body\n");
    else if (route)
        check_page_handle(daemon, connection, request, page, route);
    else if (strcmp(request->path, "/metrics") == 0)
        scrapes_submit(daemon->scrapes, connection);
    else if (strcmp(request->path, "/health") == 0)
        send_health(daemon, connection);
    else
        connection_reply_text(
            connection, "404 Not Found", PLAIN_TEXT,
            "xdplimit serves /check[/ROUTE], /check-route/ROUTE, /quota[/ROUTE], /settle[/ROUTE], "
            "/metrics and /health\n");
}

#include "serve/http.h"

#include <string.h>

#include "policy/print.h"
#include "serve/check_batch.h"
#include "serve/check_page.h"
#include "serve/metrics.h"
#include "util/memory.h"

static void send_metrics(struct daemon *daemon, struct connection *connection)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    metrics_print(daemon, out);
    fclose(out);
    connection_reply_text(connection, "200 OK", "text/plain; version=0.0.4; charset=utf-8", text);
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
                     "use POST for /check-batch, and GET for the rest\n");
}

/* What follows `page` in the path, or NULL if the path is another page's. */
static const char *path_under(const char *path, const char *page)
{
    const size_t length = strlen(page);

    return strncmp(path, page, length) == 0 && (!path[length] || path[length] == '/')
               ? path + length
               : NULL;
}

static void handle_get(struct daemon *daemon, struct connection *connection,
                       const struct http_request *request)
{
    static const char *const pages[] = {
        [PAGE_CHECK] = "/check", [PAGE_CHECK_ROUTE] = "/check-route", [PAGE_QUOTA] = "/quota"};

    for (enum check_page page = 0; page < ARRAY_SIZE(pages); page++) {
        const char *route = path_under(request->path, pages[page]);

        if (route) {
            check_page_handle(daemon, connection, request, page, route);
            return;
        }
    }
    if (strcmp(request->path, "/metrics") == 0)
        send_metrics(daemon, connection);
    else if (strcmp(request->path, "/health") == 0)
        send_health(daemon, connection);
    else
        connection_reply_text(connection, "404 Not Found", PLAIN_TEXT,
                              "xdplimit serves /check[/ROUTE], /check-route/ROUTE, /quota[/ROUTE], "
                              "/metrics and /health\n");
}

void http_handle(struct connection *connection, struct http_request *request, void *daemon)
{
    const bool is_batch = strcmp(request->path, "/check-batch") == 0;

    if (is_batch ? request->method != HTTP_POST
                 : request->method != HTTP_GET && request->method != HTTP_HEAD)
        refuse_method(connection, is_batch ? "POST" : "GET, HEAD");
    else if (is_batch)
        check_batch_handle(daemon, connection, request);
    else if (request->body_size)
        connection_reply_text(connection, "413 Content Too Large", PLAIN_TEXT, "send no body\n");
    else
        handle_get(daemon, connection, request);
}

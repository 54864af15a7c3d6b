#include "serve/http.h"

#include <ctype.h>
#include <event2/buffer.h>
#include <event2/keyvalq_struct.h>
#include <string.h>
#include <sys/queue.h>

#include "policy/print.h"
#include "serve/check_batch.h"
#include "serve/check_text.h"
#include "serve/metrics.h"
#include "util/memory.h"

#define DENY_403 "deny=403"

static void send_unavailable(struct connection *connection)
{
    connection_reply_text(connection, reply_status(REPLY_UNAVAILABLE), PLAIN_TEXT,
                          "no limiter is loaded; 'xdplimit status' tells more\n");
}

static bool wants_403(struct evhttp_request *request)
{
    const char *at = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));

    for (size_t length; at && *at; at += length + (at[length] == '&')) {
        length = strcspn(at, "&");
        if (length == strlen(DENY_403) && memcmp(at, DENY_403, length) == 0)
            return true;
    }
    return false;
}

static void on_reply(void *connection, const struct reply *reply)
{
    const bool admitted = reply->kind == REPLY_ADMITTED;
    const bool as_403 = !admitted && wants_403(connection_request(connection));
    const char *refusal = reply->kind == REPLY_LIMITED ? "Too Many Requests\n" : "Forbidden\n";
    struct reply_header headers[REPLY_MAX_HEADERS];
    const size_t count = reply_headers(reply, headers);
    struct response response;

    if (reply->kind == REPLY_UNAVAILABLE) {
        send_unavailable(connection);
        return;
    }
    response_start(&response, reply_status(as_403 ? REPLY_FORBIDDEN : reply->kind));
    for (size_t i = 0; i < count; i++)
        response_add_number(&response, headers[i].name, headers[i].value);
    /* nginx's auth_request would close the connection rather than read a body. */
    response_finish(&response, connection_request(connection), PLAIN_TEXT,
                    admitted || as_403 ? "" : refusal);
    connection_reply(connection, &response);
}

struct check_headers {
    const char *address;
    const char *key;
    const char *id;
    unsigned addresses;
    unsigned others;
};

static struct check_headers read_headers(struct evhttp_request *request)
{
    struct check_headers found = {0};

    for (const struct evkeyval *header = TAILQ_FIRST(evhttp_request_get_input_headers(request));
         header; header = TAILQ_NEXT(header, next)) {
        const char *value = header->value + strspn(header->value, " \t");
        const char *name = tolower((unsigned char)*header->key) == 'x' && *value ? header->key : "";

        if (strcasecmp(name, "X-Real-IP") == 0) {
            found.address = value;
            found.addresses++;
        } else if (!found.key && strcasecmp(name, "X-Api-Key") == 0) {
            found.key = value;
        } else if (!found.id && strcasecmp(name, "X-Request-Id") == 0) {
            found.id = value;
        } else {
            found.others++;
        }
    }
    return found;
}

/*
 * Sites hold copies of release 0.1's snippet, which asks again after each internal redirect, with
 * an id that nginx made. A proxy that passes on what its client sent adds headers of its own.
 */
static bool is_auth_request_snippet(struct evhttp_request *request,
                                    const struct check_headers *headers)
{
    const char *host = evhttp_find_header(evhttp_request_get_input_headers(request), "Host");

    return headers->others == 1 && host && strcmp(host, "xdplimit") == 0 && wants_403(request);
}

/* NULL if the client may have chosen it. */
static const char *trusted_id(struct daemon *daemon, struct evhttp_request *request,
                              const struct check_headers *headers)
{
    if (!headers->id)
        return NULL;
    if (!is_auth_request_snippet(request, headers))
        return daemon->trusts_request_id ? headers->id : NULL;
    if (!daemon->warned_of_snippet)
        warning("nginx uses the auth_request snippet of release 0.1, which can open protected "
                "pages; move to the module, as the changelog of 0.2.0 describes");
    daemon->warned_of_snippet = true;
    return headers->id;
}

static void check(struct daemon *daemon, struct connection *connection, const char *route,
                  bool route_only)
{
    struct evhttp_request *http = connection_request(connection);
    const struct check_headers headers = read_headers(http);
    const struct request_text text = {headers.address, headers.key, route};
    struct request request = {
        .route_only = route_only,
        .cannot_wait =
            dispatcher_held(daemon->dispatcher) >= connections_max_waiting(daemon->connections),
    };

    if (headers.addresses != 1 || !request_parse(&text, &request)) {
        daemon->bad_checks++;
        connection_reply_text(connection, "400 Bad Request", PLAIN_TEXT,
                              "/check needs one X-Real-IP header with the client's IP address\n");
        return;
    }
    dispatcher_submit(daemon->dispatcher, &request, trusted_id(daemon, http, &headers),
                      (struct caller){on_reply, connection});
}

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
        send_unavailable(connection);
}

static void refuse_method(struct connection *connection, const char *allowed)
{
    struct response response;

    response_start(&response, "405 Method Not Allowed");
    response_add_text(&response, "Allow", allowed);
    response_finish(&response, connection_request(connection), PLAIN_TEXT,
                    "use POST for /check-batch, and GET for the rest\n");
    connection_reply(connection, &response);
}

/* What follows `page` in the path, or NULL if the path is another page's. */
static const char *path_under(const char *path, const char *page)
{
    const size_t length = strlen(page);

    return strncmp(path, page, length) == 0 && (!path[length] || path[length] == '/')
               ? path + length
               : NULL;
}

static void handle_get(struct daemon *daemon, struct connection *connection, const char *path)
{
    const char *route = path_under(path, "/check"), *only_route = path_under(path, "/check-route");

    if (route || only_route)
        check(daemon, connection, route ? route : only_route, !route);
    else if (strcmp(path, "/metrics") == 0)
        send_metrics(daemon, connection);
    else if (strcmp(path, "/health") == 0)
        send_health(daemon, connection);
    else
        connection_reply_text(connection, "404 Not Found", PLAIN_TEXT,
                              "xdplimit serves /check[/ROUTE], /check-route/ROUTE, /metrics and "
                              "/health\n");
}

void http_handle(struct connection *connection, struct evhttp_request *request, void *daemon)
{
    const char *given = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const char *path = given ? given : "";
    const bool is_batch = strcmp(path, "/check-batch") == 0;
    const unsigned allowed = is_batch ? EVHTTP_REQ_POST : EVHTTP_REQ_GET | EVHTTP_REQ_HEAD;

    if (!(evhttp_request_get_command(request) & allowed))
        refuse_method(connection, is_batch ? "POST" : "GET, HEAD");
    else if (is_batch)
        check_batch_handle(daemon, connection);
    else if (evbuffer_get_length(evhttp_request_get_input_buffer(request)))
        connection_reply_text(connection, "413 Content Too Large", PLAIN_TEXT, "send no body\n");
    else
        handle_get(daemon, connection, path);
}

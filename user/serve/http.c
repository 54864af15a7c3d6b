#include "serve/http.h"

#include <ctype.h>
#include <event2/keyvalq_struct.h>
#include <string.h>
#include <sys/queue.h>

#include "policy/keys.h"
#include "policy/print.h"
#include "serve/metrics.h"
#include "util/memory.h"

#define CHECK_PATH "/check"
#define DENY_403   "deny=403"
#define PLAIN_TEXT "text/plain; charset=utf-8"

static void send_response(struct connection *connection, struct response *response,
                          const char *type, const char *body)
{
    if (*body)
        response_add_text(response, "Content-Type", type);
    response_finish(response, connection_request(connection), body);
    connection_reply(connection, response);
}

static void send_text(struct connection *connection, const char *status, const char *type,
                      const char *body)
{
    struct response response;

    response_start(&response, status);
    send_response(connection, &response, type, body);
}

static void send_unavailable(struct connection *connection)
{
    send_text(connection, "503 Service Unavailable", PLAIN_TEXT,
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

void http_deliver(void *connection, const struct reply *reply)
{
    const bool admitted = reply->kind == REPLY_ADMITTED;
    const bool for_nginx = !admitted && wants_403(connection_request(connection));
    const bool limited = reply->kind == REPLY_LIMITED && !for_nginx;
    const char *refusal = limited ? "Too Many Requests\n" : "Forbidden\n";
    struct response response;

    if (reply->kind == REPLY_UNAVAILABLE) {
        send_unavailable(connection);
        return;
    }
    response_start(&response,
                   admitted ? "200 OK" : (limited ? "429 Too Many Requests" : "403 Forbidden"));
    if (reply->has_quota) {
        response_add_number(&response, "RateLimit-Limit", reply->limit);
        response_add_number(&response, "RateLimit-Remaining", reply->remaining);
        response_add_number(&response, "RateLimit-Reset", reply->reset_s);
    }
    if (reply->kind == REPLY_LIMITED)
        response_add_number(&response, "Retry-After", reply->retry_after_s);
    /* nginx would close the connection rather than read a body. */
    send_response(connection, &response, PLAIN_TEXT, admitted || for_nginx ? "" : refusal);
}

/* The first segment of the decoded path. What cannot be a route's name is left as no route. */
static void read_route(const char *path, char route[XL_NAME_SIZE])
{
    size_t size = 0;
    AUTO_FREE char *decoded = *path ? evhttp_uridecode(path, false, &size) : NULL;

    if (!decoded)
        return;

    const char *segment = decoded + strspn(decoded, "/");
    const size_t length = strcspn(segment, "/");

    for (size_t i = 0; length < XL_NAME_SIZE && i < length; i++)
        route[i] = (char)tolower((unsigned char)segment[i]);
}

struct check_headers {
    const char *address;
    const char *key;
    const char *id;
    unsigned addresses;
};

static struct check_headers read_headers(struct evhttp_request *request)
{
    struct check_headers found = {0};

    for (const struct evkeyval *header = TAILQ_FIRST(evhttp_request_get_input_headers(request));
         header; header = TAILQ_NEXT(header, next)) {
        const char *value = header->value + strspn(header->value, " \t");

        if (tolower((unsigned char)*header->key) != 'x' || !*value)
            continue;
        if (strcasecmp(header->key, "X-Real-IP") == 0) {
            found.address = value;
            found.addresses++;
        } else if (!found.key && strcasecmp(header->key, "X-Api-Key") == 0) {
            found.key = value;
        } else if (!found.id && strcasecmp(header->key, "X-Request-Id") == 0) {
            found.id = value;
        }
    }
    return found;
}

static void check(struct daemon *daemon, struct connection *connection, const char *route_path)
{
    const struct check_headers headers = read_headers(connection_request(connection));
    struct request request = {
        .has_key = headers.key,
        .cannot_wait =
            dispatcher_waiting(daemon->dispatcher) >= connections_max_waiting(daemon->connections),
    };

    if (headers.addresses != 1 || strchr(headers.address, '/') ||
        prefix_parse(headers.address, &request.source) != RESULT_OK) {
        daemon->bad_checks++;
        send_text(connection, "400 Bad Request", PLAIN_TEXT,
                  "/check needs one X-Real-IP header with the client's IP address\n");
        return;
    }
    if (headers.key)
        request.key = key_digest(headers.key, strlen(headers.key));
    read_route(route_path, request.route);
    dispatcher_submit(daemon->dispatcher, &request, headers.id, connection);
}

static void send_metrics(struct daemon *daemon, struct connection *connection)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    metrics_print(daemon, out);
    fclose(out);
    send_text(connection, "200 OK", "text/plain; version=0.0.4; charset=utf-8", text);
}

static void send_health(struct daemon *daemon, struct connection *connection)
{
    if (view_refresh(&daemon->view))
        send_text(connection, "200 OK", PLAIN_TEXT, "");
    else
        send_unavailable(connection);
}

void http_handle(struct connection *connection, struct evhttp_request *request, void *daemon)
{
    const char *given = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    const char *path = given ? given : "";
    const size_t length = strlen(CHECK_PATH);

    if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))) {
        struct response response;

        response_start(&response, "405 Method Not Allowed");
        response_add_text(&response, "Allow", "GET, HEAD");
        send_response(connection, &response, PLAIN_TEXT, "use GET\n");
    } else if (strncmp(path, CHECK_PATH, length) == 0 && (!path[length] || path[length] == '/')) {
        check(daemon, connection, path + length);
    } else if (strcmp(path, "/metrics") == 0) {
        send_metrics(daemon, connection);
    } else if (strcmp(path, "/health") == 0) {
        send_health(daemon, connection);
    } else {
        send_text(connection, "404 Not Found", PLAIN_TEXT,
                  "xdplimit serves /check, /check/ROUTE, /metrics and /health\n");
    }
}

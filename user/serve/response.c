#include "serve/response.h"

#include <event2/http_struct.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline void append(struct response *response, const char *text)
{
    const size_t size = strlen(text);

    if (size > sizeof(response->head) - response->head_size)
        abort();
    response->head_size =
        (char *)mempcpy(response->head + response->head_size, text, size) - response->head;
}

void response_start(struct response *response, const char *status)
{
    response->head_size = 0;
    append(response, "HTTP/1.1 ");
    append(response, status);
    append(response, "\r\n");
}

void response_add_text(struct response *response, const char *name, const char *value)
{
    append(response, name);
    append(response, ": ");
    append(response, value);
    append(response, "\r\n");
}

const char *decimal(uint64_t value, char text[DECIMAL_SIZE])
{
    char *first = text + DECIMAL_SIZE - 1;

    *first = '\0';
    do {
        *--first = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    return first;
}

void response_add_number(struct response *response, const char *name, uint64_t value)
{
    char text[DECIMAL_SIZE];

    response_add_text(response, name, decimal(value, text));
}

static const char *date(void)
{
    static char text[32];
    static time_t written;
    const time_t now = time(NULL);
    struct tm parts;

    if (now != written)
        evutil_date_rfc1123(text, sizeof(text), gmtime_r(&now, &parts));
    written = now;
    return text;
}

/* Says what evhttp will do with the connection. */
static void add_persistence(struct response *response, struct evhttp_request *request)
{
    const char *persistence =
        evhttp_find_header(evhttp_request_get_input_headers(request), "Connection");
    const bool is_old = request->major < 1 || (request->major == 1 && request->minor < 1);

    if (is_old && persistence && strncasecmp(persistence, "keep-alive", strlen("keep-alive")) == 0)
        response_add_text(response, "Connection", "keep-alive");
    else if (is_old || (persistence && strcasecmp(persistence, "close") == 0))
        response_add_text(response, "Connection", "close");
}

void response_finish(struct response *response, struct evhttp_request *request, const char *type,
                     const char *body)
{
    response->body = body;
    response->body_size = strlen(body);
    if (*body)
        response_add_text(response, "Content-Type", type);
    response_add_number(response, "Content-Length", response->body_size);
    response_add_text(response, "Date", date());
    add_persistence(response, request);
    append(response, "\r\n");
    if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        response->body_size = 0;
}

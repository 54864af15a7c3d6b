#include "serve/response.h"

#include <event2/util.h>
#include <string.h>
#include <time.h>

void response_start(struct response *response, const char *status)
{
    response->end = stpcpy(stpcpy(stpcpy(response->head, "HTTP/1.1 "), status), CRLF);
}

void response_add(struct response *response, const char *name, const char *value)
{
    response->end = stpcpy(stpcpy(stpcpy(stpcpy(response->end, name), ": "), value), CRLF);
}

char *write_decimal(char *at, uint64_t number)
{
    char *end = at + 1;

    for (uint64_t left = number; left >= 10; left /= 10)
        end++;
    *end = '\0';
    for (char *digit = end; digit > at; number /= 10)
        *--digit = (char)('0' + number % 10);
    return end;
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

void response_finish(struct response *response, struct framing framing, const char *type,
                     const char *body)
{
    response->body = body;
    response->body_size = framing.is_head ? 0 : strlen(body);
    if (*body)
        response_add(response, "Content-Type", type);
    response->end =
        stpcpy(write_decimal(stpcpy(response->end, "Content-Length: "), strlen(body)), CRLF);
    response_add(response, "Date", date());
    if (!framing.keeps_alive || framing.is_old)
        response_add(response, "Connection", framing.keeps_alive ? "keep-alive" : "close");
    response->end = stpcpy(response->end, CRLF);
}

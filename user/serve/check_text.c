#include "serve/check_text.h"

#include <ctype.h>
#include <event2/http.h>
#include <string.h>

#include "policy/keys.h"
#include "util/memory.h"

/* The first segment of the decoded path. What cannot be a route's name is left as no route. */
static void read_route(const char *path, char route[XL_NAME_SIZE])
{
    AUTO_FREE char *decoded = path && *path ? evhttp_uridecode(path, false, NULL) : NULL;

    if (!decoded)
        return;

    const char *segment = decoded + strspn(decoded, "/");
    const size_t length = strcspn(segment, "/");

    for (size_t i = 0; length < XL_NAME_SIZE && i < length; i++)
        route[i] = (char)tolower((unsigned char)segment[i]);
}

bool request_parse(const struct request_text *text, struct request *request)
{
    if (!text->address || strchr(text->address, '/') ||
        prefix_parse(text->address, &request->source) != RESULT_OK)
        return false;
    request->has_key = text->key;
    if (text->key)
        request->key = key_digest(text->key, strlen(text->key));
    read_route(text->route, request->route);
    return true;
}

const char *reply_status(enum reply_kind kind)
{
    static const char *const statuses[] = {
        [REPLY_UNAVAILABLE] = "503 Service Unavailable",
        [REPLY_ADMITTED] = "200 OK",
        [REPLY_LIMITED] = "429 Too Many Requests",
        [REPLY_FORBIDDEN] = "403 Forbidden",
    };

    return statuses[kind];
}

size_t reply_headers(const struct reply *reply, struct reply_header headers[REPLY_MAX_HEADERS])
{
    size_t count = 0;

    if (reply->has_quota) {
        headers[count++] = (struct reply_header){"RateLimit-Limit", reply->limit};
        headers[count++] = (struct reply_header){"RateLimit-Remaining", reply->remaining};
        headers[count++] = (struct reply_header){"RateLimit-Reset", reply->reset_s};
    }
    if (reply->kind == REPLY_LIMITED)
        headers[count++] = (struct reply_header){"Retry-After", reply->retry_after_s};
    return count;
}

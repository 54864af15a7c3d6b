#include "serve/check_text.h"

#include <ctype.h>
#include <event2/http.h>
#include <string.h>

#include "policy/model/keys.h"
#include "policy/text/quantity.h"
#include "serve/response.h"
#include "util/memory.h"

/* The largest integer of a structured field, in RFC 9651. */
#define MAX_STRUCTURED 999999999999999ULL

enum {
    MAX_COST_DIGITS = 10
};

void route_parse(const char *path, char route[XL_NAME_SIZE])
{
    AUTO_FREE char *decoded = path && *path ? evhttp_uridecode(path, false, NULL) : NULL;

    if (!decoded)
        return;

    const char *segment = decoded + strspn(decoded, "/");
    const size_t length = strcspn(segment, "/");

    for (size_t i = 0; length < XL_NAME_SIZE && i < length; i++)
        route[i] = (char)tolower((unsigned char)segment[i]);
}

static void method_parse(const char *text, char method[XL_NAME_SIZE])
{
    const size_t length = text ? strlen(text) : 0;

    for (size_t i = 0; length < XL_NAME_SIZE && i < length; i++)
        method[i] = (char)toupper((unsigned char)text[i]);
}

static bool cost_parse(const char *text, uint32_t *cost)
{
    return strlen(text) <= MAX_COST_DIGITS && integer_parse(text, XL_MAX_COST, cost);
}

const char *request_parse(const struct request_text *text, struct request *request)
{
    uint32_t cost = 0;

    if (!text->address || strchr(text->address, '/') ||
        prefix_parse(text->address, &request->source) != RESULT_OK)
        return "send one X-Real-IP header, with the client's IP address\n";
    if (text->correction) {
        const bool is_negative = *text->correction == '-';

        if (!cost_parse(text->correction + is_negative, &cost))
            return "/settle takes ?cost=N, a whole number from -1000000000 to 1000000000\n";
        request->settles = true;
        request->correction = is_negative ? -(int32_t)cost : (int32_t)cost;
    } else if (text->cost) {
        if (!cost_parse(text->cost, &cost))
            return "a cost is a whole number from 0 to 1000000000\n";
        request->only_asks = !cost;
        request->surcharge = xl_excess(cost, 1);
    }
    if (text->subject && *text->subject)
        request->subject_digest = subject_identify(text->subject, request->subject);
    request->has_key = text->key;
    if (text->key)
        request->key = key_digest(text->key, strlen(text->key));
    route_parse(text->route, request->route);
    method_parse(text->method, request->method);
    return NULL;
}

bool query_next(char **query, const char **name, const char **value)
{
    if (!*query || !*(*query += strspn(*query, "&")))
        return false;

    char *rest = strsep(query, "&");

    *name = strsep(&rest, "=");
    *value = rest ?: "";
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

static char *write_labelled(char *at, const char *label, uint64_t number)
{
    return write_decimal(stpcpy(at, label), number);
}

/* A rule's name needs no escapes. */
static char *write_item(char *at, const struct reply *reply, size_t position)
{
    return stpcpy(stpcpy(stpcpy(at, position ? ", \"" : "\""), reply->quotas[position].rule), "\"");
}

/* As in draft-ietf-httpapi-ratelimit-headers. */
static char *write_ietf_fields(char *at, const struct reply *reply, const char *line_end)
{
    const struct quota *quotas = reply->quotas;

    at = stpcpy(at, "RateLimit-Policy: ");
    for (size_t i = 0; i < reply->quota_count; i++) {
        at = write_item(at, reply, i);
        at = write_labelled(at, ";q=", xl_min(quotas[i].amount, MAX_STRUCTURED));
        if (quotas[i].window_s)
            at = write_labelled(at, ";w=", quotas[i].window_s);
    }
    at = stpcpy(stpcpy(at, line_end), "RateLimit: ");
    for (size_t i = 0; i < reply->quota_count; i++) {
        at = write_item(at, reply, i);
        at = write_labelled(at, ";r=", xl_min(quotas[i].remaining, MAX_STRUCTURED));
        at = write_labelled(at, ";t=", xl_min(quotas[i].reset_s, MAX_STRUCTURED));
    }
    return stpcpy(at, line_end);
}

char *write_quota_fields(char *at, const struct reply *reply, const char *line_end)
{
    if (reply->has_quota) {
        at = stpcpy(write_labelled(at, "RateLimit-Limit: ", reply->limit), line_end);
        at = stpcpy(write_labelled(at, "RateLimit-Remaining: ", reply->remaining), line_end);
        at = stpcpy(write_labelled(at, "RateLimit-Reset: ", reply->reset_s), line_end);
    }
    if (reply->kind == REPLY_LIMITED)
        at = stpcpy(write_labelled(at, "Retry-After: ", reply->retry_after_s), line_end);
    return reply->quota_count ? write_ietf_fields(at, reply, line_end) : at;
}

/* Labels hold no control characters. */
char *write_customer_fields(char *at, const struct reply *reply, const char *line_end)
{
    if (*reply->customer)
        at = stpcpy(stpcpy(stpcpy(at, "X-Customer: "), reply->customer), line_end);
    if (*reply->tier)
        at = stpcpy(stpcpy(stpcpy(at, "X-Tier: "), reply->tier), line_end);
    return at;
}

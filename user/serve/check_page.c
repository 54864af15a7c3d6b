#include "serve/check_page.h"

#include <string.h>

#include "report/json.h"
#include "serve/check_text.h"
#include "util/memory.h"

#define BEARER "Bearer "

_Static_assert(REPLY_FIELDS_SIZE <= (int)RESPONSE_FIELDS_SIZE, "a response holds any reply");

void reply_unavailable(struct connection *connection)
{
    connection_reply_text(connection, reply_status(REPLY_UNAVAILABLE), PLAIN_TEXT,
                          "no limiter is loaded; 'xdplimit status' tells more\n");
}

static void send_verdict(struct connection *connection, const struct reply *reply,
                         enum reply_kind shown, const char *body)
{
    struct response response;

    if (reply->kind == REPLY_UNAVAILABLE) {
        reply_unavailable(connection);
        return;
    }
    response_start(&response, reply_status(shown));
    response.end = write_quota_fields(response.end, reply, CRLF);
    /* A proxy hands a refusal to the client, and these are for the backend. */
    if (reply->kind == REPLY_ADMITTED)
        response.end = write_customer_fields(response.end, reply, CRLF);
    connection_reply(connection, &response, PLAIN_TEXT, reply->kind == REPLY_ADMITTED ? "" : body);
}

static void on_verdict(void *connection, const struct reply *reply)
{
    send_verdict(connection, reply, reply->kind,
                 reply->kind == REPLY_LIMITED ? "Too Many Requests\n" : "Forbidden\n");
}

/* nginx's auth_request would close the connection rather than read a body. */
static void on_verdict_as_403(void *connection, const struct reply *reply)
{
    send_verdict(connection, reply, reply->kind == REPLY_LIMITED ? REPLY_FORBIDDEN : reply->kind,
                 "");
}

static char *quota_document(const struct reply *reply)
{
    json_t *rules = json_array();

    for (const struct quota *quota = reply->quotas; quota < reply->quotas + reply->quota_count;
         quota++)
        json_array_append_new(rules, json_pack("{ss sI sI sI}", "name", quota->rule, "limit",
                                               (json_int_t)quota->limit, "remaining",
                                               (json_int_t)quota->remaining, "reset_seconds",
                                               (json_int_t)quota->reset_s));

    json_t *document =
        json_pack("{so so}", "customer",
                  *reply->customer ? json_text(reply->customer) : json_null(), "rules", rules);
    AUTO_FREE char *text = json_dumps(document, 0);

    json_decref(document);
    return format_text("%s\n", text);
}

static void on_quota(void *connection, const struct reply *reply)
{
    struct response response;

    if (reply->kind == REPLY_UNAVAILABLE) {
        reply_unavailable(connection);
        return;
    }

    AUTO_FREE char *document = quota_document(reply);

    response_start(&response, "200 OK");
    response.end = write_quota_fields(response.end, reply, CRLF);
    response_add(&response, "Cache-Control", "no-store");
    connection_reply(connection, &response, "application/json", document);
}

static const char *key_of(const struct http_request *http)
{
    const char *credentials = http->fields[FIELD_AUTHORIZATION];

    if (http->fields[FIELD_API_KEY] || !credentials ||
        strncasecmp(credentials, BEARER, strlen(BEARER)) != 0)
        return http->fields[FIELD_API_KEY];
    credentials += strlen(BEARER);
    return credentials + strspn(credentials, " ");
}

/* Returns NULL, or a line that says what is wrong. */
static const char *read_query(char *query, struct request_text *text, bool *wants_403)
{
    for (const char *name, *value; query_next(&query, &name, &value);) {
        if (strcmp(name, "cost") == 0 && !text->cost)
            text->cost = value;
        else if (strcmp(name, "deny") == 0 && strcmp(value, "403") == 0)
            *wants_403 = true;
        else
            return "the only parameters are one cost=N and deny=403; a proxy must not pass on its "
                   "client's query\n";
    }
    return NULL;
}

void check_page_handle(struct daemon *daemon, struct connection *connection,
                       const struct http_request *http, enum check_page page, const char *route)
{
    struct request_text text = {
        .address = http->address_count == 1 ? http->fields[FIELD_ADDRESS] : NULL,
        .key = key_of(http),
        .route = route,
        .method = http->fields[FIELD_METHOD],
        .subject = http->fields[FIELD_SUBJECT],
    };
    struct request request = {.route_only = page == PAGE_CHECK_ROUTE};
    bool wants_403 = false;
    const char *fault = read_query(http->query, &text, &wants_403);

    if (page == PAGE_SETTLE)
        text.correction = text.cost ?: "";
    fault = fault ?: request_parse(&text, &request);
    if (fault) {
        daemon->bad_checks++;
        connection_reply_text(connection, "400 Bad Request", PLAIN_TEXT, fault);
    } else if (page == PAGE_QUOTA) {
        request.only_asks = true;
        dispatcher_submit(daemon->dispatcher, &request, NULL,
                          (struct caller){on_quota, .argument = connection});
    } else {
        dispatcher_submit(daemon->dispatcher, &request,
                          daemon->trusts_request_id ? http->fields[FIELD_REQUEST_ID] : NULL,
                          (struct caller){wants_403 ? on_verdict_as_403 : on_verdict, connection,
                                          connections_max_waiting(daemon->connections)});
    }
}

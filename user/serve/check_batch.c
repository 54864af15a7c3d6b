#include "serve/check_batch.h"

#include <event2/http.h>
#include <string.h>

#include "serve/check_text.h"
#include "util/memory.h"

enum {
    MAX_LINES = 256,
    STATUS_DIGITS = 3,
    MAX_LINE_SIZE = sizeof("200\t18446744073709551615\t") + REPLY_FIELDS_SIZE,
};

struct line {
    struct check_batch *batch;
    char *answer;
};

struct check_batch {
    struct connection *connection;
    size_t holds; /* lines with no answer yet, and one more while they are being submitted */
    size_t size;  /* of the answers */
    size_t count;
    struct line lines[];
};

static void release(struct check_batch *batch)
{
    if (--batch->holds)
        return;

    AUTO_FREE char *body = allocate(batch->size + 1, 1);
    char *end = body;

    for (size_t i = 0; i < batch->count; i++) {
        end = stpcpy(end, batch->lines[i].answer);
        free(batch->lines[i].answer);
    }
    connection_reply_text(batch->connection, "200 OK", PLAIN_TEXT, body);
    free(batch);
}

static void answer(struct line *line, const char *text, size_t size)
{
    line->answer = memcpy(allocate(size + 1, 1), text, size);
    line->batch->size += size;
}

static void on_reply(void *argument, const struct reply *reply)
{
    struct line *line = argument;
    char text[MAX_LINE_SIZE];
    char *at = mempcpy(text, reply_status(reply->kind), STATUS_DIGITS);

    at = stpcpy(write_decimal(stpcpy(at, "\t"), reply->delay_ms), "\t");
    at = write_customer_fields(write_quota_fields(at, reply, "\t"), reply, "\t");
    at[-1] = '\n';
    answer(line, text, at - text);
    release(line->batch);
}

/* A NUL would cut the text short, and so give one subject another's budget. */
static char *decode(const char *encoded)
{
    size_t size = 0;
    char *text = encoded && *encoded ? evhttp_uridecode(encoded, false, &size) : NULL;

    for (size_t i = 0; i < size; i++)
        text[i] = (char)(text[i] ?: '\1');
    return text;
}

static bool parse_line(char *fields, struct request *request)
{
    struct request_text text = {0};

    for (const char *name, *value; query_next(&fields, &name, &value);) {
        if (strcmp(name, "address") == 0) {
            text.address = value;
        } else if (strcmp(name, "method") == 0) {
            text.method = value;
        } else if (strcmp(name, "route") == 0) {
            text.route = value;
        } else if (strcmp(name, "key") == 0) {
            text.key = value;
        } else if (strcmp(name, "subject") == 0) {
            text.subject = value;
        } else if (strcmp(name, "cost") == 0) {
            text.cost = value;
        } else if (strcmp(name, "settle") == 0) {
            text.correction = value;
        } else if (strcmp(name, "age") == 0) {
            request->age_ms = xl_min(strtoull(value, NULL, 10), XL_MAX_PERIOD_MS);
        } else if (strcmp(name, "awaits") == 0 || strcmp(name, "awaited") == 0) {
            request->late_parts = strtoul(value, NULL, 10) & LATE_PARTS;
            request->is_second_half = strcmp(name, "awaited") == 0;
        } else if (strcmp(name, "after") == 0 && request->earlier_count < MAX_EARLIER_ROUTES) {
            route_parse(value, request->earlier_routes[request->earlier_count++]);
        }
    }

    AUTO_FREE char *key = decode(text.key), *subject = decode(text.subject);

    text.key = key;
    text.subject = subject;
    request->route_only = request->earlier_count;
    return !request_parse(&text, request);
}

static void submit_line(struct daemon *daemon, char *fields, struct line *line)
{
    static const char refusal[] = "400\t0\n";
    struct request request = {.caller_delays = true};

    if (parse_line(fields, &request)) {
        line->batch->holds++;
        dispatcher_submit(daemon->dispatcher, &request, NULL,
                          (struct caller){on_reply, .argument = line});
        return;
    }
    daemon->bad_checks++;
    answer(line, refusal, strlen(refusal));
}

void check_batch_handle(struct daemon *daemon, struct connection *connection,
                        const struct http_request *http)
{
    AUTO_FREE char *body = format_text("%.*s", (int)http->body_size, http->body ?: "");
    char *rest = body;
    size_t count = 0;

    for (const char *end; (end = strchr(rest, '\n')); count++)
        rest += end + 1 - rest;
    if ((size_t)(rest - body) != http->body_size || count > MAX_LINES) {
        connection_reply_text(connection, "400 Bad Request", PLAIN_TEXT,
                              "/check-batch takes up to 256 whole lines of text\n");
        return;
    }

    struct check_batch *batch = allocate(1, sizeof(*batch) + count * sizeof(*batch->lines));

    *batch = (struct check_batch){.connection = connection, .holds = 1, .count = count};
    rest = body;
    for (size_t i = 0; i < count; i++) {
        batch->lines[i].batch = batch;
        submit_line(daemon, strsep(&rest, "\n"), &batch->lines[i]);
    }
    release(batch);
}

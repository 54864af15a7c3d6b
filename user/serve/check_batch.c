#include "serve/check_batch.h"

#include <event2/buffer.h>
#include <string.h>

#include "serve/check_text.h"
#include "util/memory.h"

enum {
    MAX_LINES = 256,
    STATUS_DIGITS = 3,
    MAX_FIELD_SIZE = 48, /* a tab, the longest name of a header, and a number */
    MAX_LINE_SIZE = (1 + REPLY_MAX_HEADERS) * MAX_FIELD_SIZE,
};

struct line {
    struct check_batch *batch;
    bool is_valid;
    struct reply reply;
};

struct check_batch {
    struct connection *connection;
    size_t holds; /* lines with no reply yet, and one more while they are being submitted */
    size_t count;
    struct line lines[];
};

static char *write_line(char *at, const struct line *line)
{
    struct reply_header headers[REPLY_MAX_HEADERS];
    const size_t count = reply_headers(&line->reply, headers);
    char number[DECIMAL_SIZE];

    at = mempcpy(at, line->is_valid ? reply_status(line->reply.kind) : "400", STATUS_DIGITS);
    *at++ = '\t';
    at = stpcpy(at, decimal(line->reply.delay_ms, number));
    for (size_t i = 0; i < count; i++) {
        *at++ = '\t';
        at = stpcpy(stpcpy(at, headers[i].name), ": ");
        at = stpcpy(at, decimal(headers[i].value, number));
    }
    *at++ = '\n';
    return at;
}

static void release(struct check_batch *batch)
{
    if (--batch->holds)
        return;

    char body[MAX_LINES * MAX_LINE_SIZE + 1];
    char *end = body;

    for (size_t i = 0; i < batch->count; i++)
        end = write_line(end, &batch->lines[i]);
    *end = '\0';
    connection_reply_text(batch->connection, "200 OK", PLAIN_TEXT, body);
    free(batch);
}

static void on_reply(void *argument, const struct reply *reply)
{
    struct line *line = argument;

    line->reply = *reply;
    release(line->batch);
}

static bool parse_line(char *fields, struct request *request)
{
    struct request_text text = {0};
    const char *encoded_key = NULL;

    for (char *value; (value = strsep(&fields, "&"));) {
        const char *name = strsep(&value, "=");

        if (!value || !*value)
            continue;
        if (strcmp(name, "address") == 0)
            text.address = value;
        else if (strcmp(name, "route") == 0)
            text.route = value;
        else if (strcmp(name, "key") == 0)
            encoded_key = value;
        else if (strcmp(name, "only") == 0)
            request->route_only = strcmp(value, "route") == 0;
    }

    AUTO_FREE char *key = encoded_key ? evhttp_uridecode(encoded_key, false, NULL) : NULL;

    text.key = key;
    return request_parse(&text, request);
}

static void submit_line(struct daemon *daemon, char *fields, struct line *line)
{
    struct request request = {.caller_delays = true};

    line->is_valid = parse_line(fields, &request);
    if (!line->is_valid) {
        daemon->bad_checks++;
        return;
    }
    line->batch->holds++;
    dispatcher_submit(daemon->dispatcher, &request, NULL, (struct caller){on_reply, line});
}

void check_batch_handle(struct daemon *daemon, struct connection *connection)
{
    struct evbuffer *input = evhttp_request_get_input_buffer(connection_request(connection));
    const size_t size = evbuffer_get_length(input);
    AUTO_FREE char *body = allocate(size + 1, 1);
    char *rest = body;
    size_t count = 0;

    evbuffer_remove(input, body, size);
    for (const char *end; (end = strchr(rest, '\n')); count++)
        rest += end + 1 - rest;
    if (rest != body + size || count > MAX_LINES) {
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

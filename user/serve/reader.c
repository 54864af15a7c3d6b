/* A request stays in one piece in the buffer, so what the parser tells of in parts is a span. */
#include "serve/reader.h"

#include <string.h>
#include <sys/socket.h>

#include "util/memory.h"

enum {
    MAX_HEAD_SIZE = 16384,
    MAX_BODY_SIZE = 16384,
    BUFFER_SIZE = MAX_HEAD_SIZE + MAX_BODY_SIZE,
};

struct span {
    char *start; /* NULL until there is one */
    size_t size;
};

struct progress {
    http_parser parser;
    struct http_request request;
    struct span target;
    struct span name;
    struct span value;
    bool has_head;
    bool is_asked_for_body;
};

struct reader {
    struct progress progress; /* of the request at the start of `bytes` */
    size_t parsed;
    size_t end;
    char bytes[BUFFER_SIZE];
};

static int extend(struct span *span, const char *at, size_t size)
{
    span->start = span->start ?: (char *)at;
    span->size = at + size - span->start;
    return 0;
}

/* The byte after a span has been parsed, and may be overwritten. */
static char *text_of(struct span span)
{
    while (span.size && (span.start[span.size - 1] == ' ' || span.start[span.size - 1] == '\t'))
        span.size--;
    span.start[span.size] = '\0';
    return span.start;
}

static void finish_field(struct progress *progress)
{
    static const char *const names[FIELDS] = {
        [FIELD_ADDRESS] = "X-Real-IP",           [FIELD_API_KEY] = "X-Api-Key",
        [FIELD_AUTHORIZATION] = "Authorization", [FIELD_EXPECT] = "Expect",
        [FIELD_METHOD] = "X-Forwarded-Method",   [FIELD_REQUEST_ID] = "X-Request-Id",
        [FIELD_SUBJECT] = "X-Subject",
    };
    struct http_request *request = &progress->request;
    const struct span name = progress->name, value = progress->value;

    progress->name = progress->value = (struct span){0};
    for (enum field field = 0; value.size && field < FIELDS; field++) {
        if (strlen(names[field]) != name.size ||
            strncasecmp(name.start, names[field], name.size) != 0)
            continue;
        request->address_count += field == FIELD_ADDRESS;
        request->fields[field] = request->fields[field] ?: text_of(value);
    }
}

static int on_target(http_parser *parser, const char *at, size_t size)
{
    return extend(&((struct progress *)parser->data)->target, at, size);
}

static int on_name(http_parser *parser, const char *at, size_t size)
{
    struct progress *progress = parser->data;

    /* A trailer is no header: the proxy in front has not checked or replaced it. */
    if (progress->value.start && !progress->has_head)
        finish_field(progress);
    return extend(&progress->name, at, size);
}

static int on_value(http_parser *parser, const char *at, size_t size)
{
    return extend(&((struct progress *)parser->data)->value, at, size);
}

static char *part_of(struct span target, const struct http_parser_url *url,
                     enum http_parser_url_fields part)
{
    if (!(url->field_set & 1U << part))
        return text_of((struct span){target.start + target.size, 0});
    return text_of(
        (struct span){target.start + url->field_data[part].off, url->field_data[part].len});
}

static int on_head(http_parser *parser)
{
    struct progress *progress = parser->data;
    struct http_request *request = &progress->request;
    struct http_parser_url url = {0};

    finish_field(progress);
    if (http_parser_parse_url(progress->target.start, progress->target.size, false, &url))
        return -1;
    request->path = part_of(progress->target, &url, UF_PATH);
    request->query = part_of(progress->target, &url, UF_QUERY);
    request->method = parser->method;
    request->framing = (struct framing){
        .is_head = parser->method == HTTP_HEAD,
        .keeps_alive = http_should_keep_alive(parser),
        .is_old = parser->http_major * 10 + parser->http_minor < 11,
    };
    progress->has_head = true;
    return 0;
}

/* Chunks close up. */
static int on_body(http_parser *parser, const char *at, size_t size)
{
    struct http_request *request = &((struct progress *)parser->data)->request;

    request->body = request->body ?: (char *)at;
    memmove(request->body + request->body_size, at, size);
    request->body_size += size;
    return 0;
}

static int on_end(http_parser *parser)
{
    http_parser_pause(parser, true);
    return 0;
}

static void begin_request(struct reader *reader)
{
    reader->progress = (struct progress){.parser.data = &reader->progress};
    http_parser_init(&reader->progress.parser, HTTP_REQUEST);
    reader->parsed = 0;
}

struct reader *reader_new(void)
{
    /* Zeroing the buffer would cost more than a request does. */
    struct reader *reader = malloc(sizeof(*reader));

    if (!reader)
        abort();
    http_parser_set_max_header_size(MAX_HEAD_SIZE);
    reader->end = 0;
    begin_request(reader);
    return reader;
}

ssize_t reader_receive(struct reader *reader, int fd)
{
    const ssize_t size = recv(fd, reader->bytes + reader->end, BUFFER_SIZE - reader->end, 0);

    reader->end += size > 0 ? size : 0;
    return size;
}

/* Parsing changes the bytes, so a request moves to the front before it is begun. */
static void drop_taken(struct reader *reader)
{
    memmove(reader->bytes, reader->bytes + reader->parsed, reader->end - reader->parsed);
    reader->end -= reader->parsed;
    begin_request(reader);
}

enum reading reader_next(struct reader *reader, struct http_request **request)
{
    static const http_parser_settings callbacks = {
        .on_url = on_target,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    struct progress *progress = &reader->progress;

    if (HTTP_PARSER_ERRNO(&progress->parser) == HPE_PAUSED)
        drop_taken(reader);
    /* To the parser, no bytes mean the end of the connection. */
    if (reader->parsed == reader->end)
        return READ_UNFINISHED;
    reader->parsed +=
        http_parser_execute(&progress->parser, &callbacks, reader->bytes + reader->parsed,
                            reader->end - reader->parsed);
    *request = &progress->request;
    if (progress->request.body_size > MAX_BODY_SIZE)
        return READ_TOO_LARGE;
    if (HTTP_PARSER_ERRNO(&progress->parser) == HPE_PAUSED)
        return READ_REQUEST;
    if (HTTP_PARSER_ERRNO(&progress->parser) != HPE_OK || reader->parsed < reader->end ||
        reader->end == BUFFER_SIZE)
        return READ_MALFORMED;
    if (!progress->has_head)
        return READ_UNFINISHED;
    if (!(progress->parser.flags & F_CHUNKED) && progress->parser.content_length > MAX_BODY_SIZE)
        return READ_TOO_LARGE;
    if (!progress->request.fields[FIELD_EXPECT] || progress->is_asked_for_body)
        return READ_UNFINISHED;
    progress->is_asked_for_body = true;
    return READ_AWAITS_CONTINUE;
}

bool reader_is_empty(const struct reader *reader)
{
    return !reader->end || (HTTP_PARSER_ERRNO(&reader->progress.parser) == HPE_PAUSED &&
                            reader->parsed == reader->end);
}

/* What has come on a connection, cut into requests by http-parser. */
#pragma once

#include <http_parser.h>
#include <stdbool.h>
#include <sys/types.h>

/* The header fields that any page reads. */
enum field {
    FIELD_ADDRESS,
    FIELD_API_KEY,
    FIELD_AUTHORIZATION,
    FIELD_EXPECT,
    FIELD_METHOD,
    FIELD_REQUEST_ID,
    FIELD_SUBJECT,
    FIELDS,
};

/* What a response has to fit. */
struct framing {
    bool is_head;
    bool keeps_alive;
    bool is_old; /* before HTTP/1.1 */
};

/* Its texts are the reader's, and last until that is used again. */
struct http_request {
    enum http_method method;
    struct framing framing;
    char *path;
    char *query;                /* "" for none */
    const char *fields[FIELDS]; /* the first value that is not empty, or NULL */
    unsigned address_count;
    char *body; /* with no NUL at its end */
    size_t body_size;
};

struct reader;

struct reader *reader_new(void);

/* As recv(). Only while there is no whole request to take. */
ssize_t reader_receive(struct reader *reader, int fd);

enum reading {
    READ_REQUEST,
    READ_UNFINISHED,
    READ_AWAITS_CONTINUE, /* unfinished, and the client holds its body back until told to go on */
    READ_MALFORMED,       /* or with over 16 KiB of headers */
    READ_TOO_LARGE,       /* its body */
};

enum reading reader_next(struct reader *reader, struct http_request **request);

/* Whether nothing has come but the requests that were taken. */
bool reader_is_empty(const struct reader *reader);

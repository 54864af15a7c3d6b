/* A response as bytes. */
#pragma once

#include <stdint.h>

#include "serve/reader.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define CRLF       "\r\n"

enum {
    RESPONSE_FIELDS_SIZE = 12288, /* the room for a page's own header fields */
    RESPONSE_FRAME_SIZE = 512,    /* and for the rest of the head */
};

struct response {
    char *end;        /* of the head so far */
    const char *body; /* borrowed */
    size_t body_size;
    char head[RESPONSE_FIELDS_SIZE + RESPONSE_FRAME_SIZE];
};

/* `status` is like "200 OK". */
void response_start(struct response *response, const char *status);

void response_add(struct response *response, const char *name, const char *value);

/* Adds the body, which may be "", and the headers that HTTP itself needs. */
void response_finish(struct response *response, struct framing framing, const char *type,
                     const char *body);

/* As stpcpy() would, in a tenth of the time that printf takes. */
char *write_decimal(char *at, uint64_t number);

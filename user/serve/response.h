/*
 * A response, written out here: evhttp's way, with allocations and a printf for each header and a
 * turn of the loop before it sends, costs several times what deciding a request does.
 */
#pragma once

#include <event2/http.h>
#include <stdint.h>

#define PLAIN_TEXT "text/plain; charset=utf-8"

enum {
    RESPONSE_HEAD_SIZE = 512, /* holds every header that the daemon has, at its longest */
    DECIMAL_SIZE = sizeof("18446744073709551615"),
};

struct response {
    char head[RESPONSE_HEAD_SIZE];
    size_t head_size;
    const char *body; /* borrowed */
    size_t body_size;
};

/* `status` is like "200 OK". */
void response_start(struct response *response, const char *status);

void response_add_text(struct response *response, const char *name, const char *value);
void response_add_number(struct response *response, const char *name, uint64_t value);

/* Adds the body, which may be "", and the headers that HTTP itself needs. */
void response_finish(struct response *response, struct evhttp_request *request, const char *type,
                     const char *body);

/* Returns where in `text` the number begins. */
const char *decimal(uint64_t value, char text[DECIMAL_SIZE]);

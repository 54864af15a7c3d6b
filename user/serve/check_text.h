/* A request and its reply as text: what /check and /check-batch have in common. */
#pragma once

#include "serve/check.h"

/* Each is NULL where the caller gave none. */
struct request_text {
    const char *address;
    const char *key;
    const char *route; /* a path, still percent-encoded */
    const char *method;
    const char *subject;
    const char *cost;
    const char *correction; /* only in a settlement, which has no cost */
};

/* Fills in a zeroed `request`. Returns NULL, or a line that says what is wrong. */
const char *request_parse(const struct request_text *text, struct request *request);

/* The first segment of a path, decoded. What cannot be a route's name leaves `route` empty. */
void route_parse(const char *path, char route[XL_NAME_SIZE]);

/* Cuts the next NAME=VALUE from a query, and decodes neither. A lone NAME has the value "". */
bool query_next(char **query, const char **name, const char **value);

/* As in a status line: "200 OK". */
const char *reply_status(enum reply_kind kind);

enum {
    REPLY_FIELDS_SIZE = 512 + 160 * XL_MAX_RULES /* holds what the next two write together */
};

/* Each writes header fields, with `line_end` after each, and returns where they end. */
char *write_quota_fields(char *at, const struct reply *reply, const char *line_end);
char *write_customer_fields(char *at, const struct reply *reply, const char *line_end);

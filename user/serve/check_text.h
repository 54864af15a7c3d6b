/* A request and its reply as text: what /check and /check-batch have in common. */
#pragma once

#include "serve/check.h"

/* Each is NULL where the caller gave none. */
struct request_text {
    const char *address;
    const char *key;
    const char *route; /* a path, still percent-encoded */
};

/* False without a valid address. Fills in a zeroed `request`. */
bool request_parse(const struct request_text *text, struct request *request);

/* As in a status line: "200 OK". */
const char *reply_status(enum reply_kind kind);

enum {
    REPLY_MAX_HEADERS = 4
};

struct reply_header {
    const char *name;
    uint64_t value;
};

/* What the client is to be told. Returns how many. */
size_t reply_headers(const struct reply *reply, struct reply_header headers[REPLY_MAX_HEADERS]);

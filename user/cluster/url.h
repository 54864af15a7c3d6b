/* Where Redis is. No message quotes any part of a URL, which may hold a password anywhere. */
#pragma once

#include <stdint.h>

#include "util/error.h"

struct redis_url {
    char *host; /* NULL for a Unix socket */
    char *path;
    char *user;     /* NULL for the default one */
    char *password; /* NULL for none */
    uint16_t port;
    uint32_t database;
    bool has_tls;
};

/* The caller frees `url`, even after an error. */
enum result redis_url_parse(const char *text, struct redis_url *url);
void redis_url_free(struct redis_url *url);

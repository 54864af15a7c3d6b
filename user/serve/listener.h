/* The daemon's listening sockets. */
#pragma once

#include <stddef.h>

#include "util/error.h"

#define DEFAULT_LISTEN "127.0.0.1:9464"

struct listeners {
    int *fds; /* none of them blocks */
    size_t count;
};

/*
 * Those that systemd has passed on, and one for `address` unless that is among them. It is
 * HOST:PORT or [IPV6]:PORT, or NULL for the default if systemd has passed none.
 */
enum result listeners_open(const char *address, struct listeners *listeners);
void listeners_close(struct listeners *listeners);

/* Where it listens, in the same form. The caller frees the text. */
char *listener_name(int fd);

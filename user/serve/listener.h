/* The daemon's listening socket. */
#pragma once

#include "util/error.h"

#define DEFAULT_LISTEN "127.0.0.1:9464"

/* HOST:PORT or [IPV6]:PORT. The socket does not block. */
enum result listener_open(const char *address, int *fd);

/* Where it listens, in the same form. The caller frees the text. */
char *listener_name(int fd);

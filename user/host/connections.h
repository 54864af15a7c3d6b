/* The TCP and UDP flows that are open in this network namespace, and who opened each. */
#pragma once

#include <stdint.h>

#include "xdplimit/base.h"

enum opener {
    OPENED_BY_PEER,
    OPENED_HERE,
    LIKELY_OPENED_HERE, /* only its port says so */
};

struct endpoint {
    struct xl_address address;
    uint16_t port;
};

/* As an incoming packet of it has them. */
struct connection {
    struct endpoint remote;
    struct endpoint local;
    uint8_t protocol;
    enum opener opener;
    enum xl_family family;
    bool is_closed; /* TCP that conntrack remembers past its end, or that has yet to open */

    /* Only a TCP socket tells these. */
    uint32_t least_age_ms;
    enum connection_use {
        USE_UNKNOWN,
        IS_USED,
        IS_UNUSED, /* it has carried no more than a TLS handshake, and no answer to its last words
                    */
    } use;
};

typedef void (*connection_visitor)(const struct connection *connection, void *state);

/* A kernel that cannot list one kind has none of it to tell. */
void tracked_connections_visit(connection_visitor visit, void *state); /* from conntrack */
void socket_connections_visit(connection_visitor visit, void *state);

/* Aborts the local socket of a TCP connection. Returns 0, or else an errno. */
int socket_destroy(const struct connection *connection);

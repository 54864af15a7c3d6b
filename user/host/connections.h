/* The TCP and UDP flows that are open in this network namespace, and the ports that it serves. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "xdplimit/policy.h"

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
        IS_UNUSED, /* no more than a TLS handshake, and no answer to its last words */
    } use;
};

typedef void (*connection_visitor)(const struct connection *connection, void *state);

/* A kernel that cannot list one kind has none of it to tell. */
void tracked_connections_visit(connection_visitor visit, void *state); /* from conntrack */
void socket_connections_visit(connection_visitor visit, void *state);

/* Aborts the local socket of a TCP connection. Returns 0, or else an errno. */
int socket_destroy(const struct connection *connection);

enum {
    LEAST_HOARD = 500 /* connections, about what the smallest servers take */
};

enum connection_table {
    TABLE_OF_SOCKETS,   /* of TCP */
    TABLE_OF_CONNTRACK, /* of any protocol, and closed ones too */
    CONNECTION_TABLES,
};

/* At a cost that does not grow with their number. */
uint64_t connection_count(enum connection_table table);

/*
 * Listens briefly to all but TCP that leaves by any interface, of which the samples hold nothing.
 * `flow` has ports only for UDP, and `size` may span segments. Without CAP_NET_RAW it only warns.
 */
typedef void (*outgoing_visitor)(const struct connection *flow, size_t size, void *state);
void outgoing_listen(uint64_t span_ms, outgoing_visitor visit, void *state);

/* By port. */
struct services {
    bool tcp[XL_PORTS];
    bool udp[XL_PORTS];
};

/* The sockets that listen on more than loopback. */
void services_add_listening(struct services *services);

/* The ports that NAT hands on, as `nft` and `iptables-save` list them. */
void services_add_published(struct services *services);

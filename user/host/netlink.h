/* Asking what the kernel holds, over netlink. */
#pragma once

#include <libmnl/libmnl.h>

#include "util/error.h"

struct netlink_query {
    int bus;
    uint16_t type;
    const void *header; /* of the protocol */
    size_t header_size;
};

/* Lists all of a kind, on a socket of its own. */
enum result netlink_dump(struct netlink_query query, mnl_cb_t visit, void *state);

/* A socket stays with the network namespace in which it was opened. */
enum result netlink_open(int bus, struct mnl_socket **socket);
void netlink_close(struct mnl_socket **socket);

/*
 * Asks about one thing, at a cost that does not grow with their number, and never waits. The body
 * is the protocol's header and any attributes. Returns 0 once `visit` has run, or else an errno.
 */
int netlink_get(struct mnl_socket *socket, uint16_t type, const void *body, size_t size,
                mnl_cb_t visit, void *state);

/* These give NULL if there is none. `nest` may be NULL. */
const struct nlattr *netlink_attribute(const struct nlmsghdr *message, size_t header_size,
                                       uint16_t type);
const struct nlattr *netlink_nested(const struct nlattr *nest, uint16_t type);

/* Listing what the kernel holds, over netlink. */
#pragma once

#include <libmnl/libmnl.h>

#include "util/error.h"

struct netlink_query {
    int bus;
    uint16_t type;
    const void *header; /* of the protocol */
    size_t header_size;
};

enum result netlink_dump(struct netlink_query query, mnl_cb_t visit, void *state);

/* These give NULL if there is none. `nest` may be NULL. */
const struct nlattr *netlink_attribute(const struct nlmsghdr *message, size_t header_size,
                                       uint16_t type);
const struct nlattr *netlink_nested(const struct nlattr *nest, uint16_t type);

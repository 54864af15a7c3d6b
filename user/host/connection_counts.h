/* How many connections this network namespace has, at a cost that does not grow with them. */
#pragma once

#include <stdint.h>

enum {
    LEAST_HOARD = 500 /* connections, about what the smallest servers take */
};

enum connection_table {
    TABLE_OF_SOCKETS,   /* of TCP */
    TABLE_OF_CONNTRACK, /* of any protocol, and closed ones too */
    CONNECTION_TABLES,
};

uint64_t connection_count(enum connection_table table);

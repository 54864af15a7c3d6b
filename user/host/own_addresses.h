/* The addresses of the interfaces in this network namespace. */
#pragma once

#include <net/if.h>

#include "policy/address.h"

struct own_addresses {
    struct own_address {
        struct prefix address;
        struct xl_address broadcast; /* of its IPv4 network, or all 0 */
        char interface[IF_NAMESIZE];
    } * items;
    size_t count;
};

struct own_addresses own_addresses_find(void);
void own_addresses_free(struct own_addresses *addresses);

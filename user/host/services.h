/* What this host offers to others. */
#pragma once

#include "policy/policy.h"

struct service {
    uint8_t protocol; /* TCP or UDP */
    struct number_range ports;
};

/* In no order, and with repeats. */
struct services {
    struct service *items;
    size_t count;
};

/* The sockets that listen on more than loopback, each with one port. */
struct services services_listening(void);

/* The ports that NAT hands on, as `nft` and `iptables-save` list them. */
struct services services_published(void);

void services_mark(const struct services *services, uint8_t protocol, bool ports[XL_PORTS]);
void services_free(struct services *services);

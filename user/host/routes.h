/* How this host is connected, and by which interface a peer's packets come. */
#pragma once

#include "host/netlink.h"
#include "policy/model/policy.h"

/* These take a socket of NETLINK_ROUTE. The first gives 0 if there is no route. */
uint32_t route_interface(struct mnl_socket *socket, struct prefix peer);

/* Whether `upper` is `lower`, or is a bridge, a bond or a VLAN above it. */
bool interface_rests_on(struct mnl_socket *socket, uint32_t upper, uint32_t lower);

struct uplinks {
    char names[POLICY_MAX_INTERFACES][IF_NAMESIZE];
    size_t count;
};

/* Unless it is there. */
void uplinks_add(struct uplinks *uplinks, const char *name);

/* The interfaces of the default routes. */
struct uplinks uplinks_find(void);

bool host_forwards(void);

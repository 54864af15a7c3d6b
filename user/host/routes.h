/* By which interface a peer's packets come, as far as the route back to it tells. */
#pragma once

#include "host/netlink.h"
#include "policy/address.h"

/* These take a socket of NETLINK_ROUTE. The first gives 0 if there is no route. */
uint32_t route_interface(struct mnl_socket *socket, struct prefix peer);

/* Whether `upper` is `lower`, or is a bridge, a bond or a VLAN above it. */
bool interface_rests_on(struct mnl_socket *socket, uint32_t upper, uint32_t lower);

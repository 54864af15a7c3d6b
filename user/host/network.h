/* Interfaces and network namespaces. */
#pragma once

#include "policy/model/policy.h"
#include "xdplimit/control.h"

struct device {
    char name[IF_NAMESIZE];
    uint32_t ifindex;
    enum xl_framing framing;
    uint16_t link_type; /* ARPHRD_ETHER and its kin */
    uint64_t station;   /* its Ethernet address, as the bytes stand in memory */
    bool is_veth;
    bool lends_xdp; /* its XDP program runs on the devices beneath it, as a bond's does */
};

/* These give 0 and "" if there is no such interface, and fail only if they cannot tell. */
enum result interface_index(const char *name, uint32_t *ifindex);
enum result interface_name(uint32_t ifindex, char name[IF_NAMESIZE]);

/* Those of the current namespace, up to one with the index 0. */
enum result interfaces_list(struct if_nameindex **interfaces);
void interfaces_free(struct if_nameindex **interfaces);

/* Fails if there is no such interface, or its frames are of no known kind. */
enum result device_find(const char *name, struct device *device);

/* Of the interfaces in this namespace. */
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

/* Marks the protocols of the tunnel devices that are up. */
void tunnel_protocols_find(bool protocols[PROTOCOL_COUNT]);

/* The lowest port that this host gives to its own connections, or a container's would. */
uint16_t first_ephemeral_port(void);

/* A namespace goes by its inode number. */
uint64_t netns_current(void);

typedef enum result (*netns_visitor)(void *state);

enum {
    EVERY_NETNS = 0
};

/*
 * Calls `visit` inside one namespace, unless it is gone. EVERY_NETNS is each one that `ip netns`
 * names or a process is in, the current one first.
 */
enum result netns_visit(uint64_t inode, netns_visitor visit, void *state);

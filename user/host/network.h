/* Interfaces and network namespaces. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

struct device {
    char name[IF_NAMESIZE];
    uint32_t ifindex;
    bool ethernet; /* its frames start with an Ethernet header; otherwise with IP */
};

/* Fails if there is no such interface, or its frames are of neither kind. */
enum result device_find(const char *name, struct device *device);

/* The lowest port that this host gives to its own connections, or a container's would. */
uint16_t first_ephemeral_port(void);

/* A namespace goes by its inode number. */
uint64_t netns_current(void);

struct netns_list {
    struct netns {
        uint64_t inode;
        char *path;
    } * items;
    size_t count;
};

/* Those that `ip netns` names or a process is in, the current one first. */
struct netns_list netns_list(void);
void netns_list_free(struct netns_list *list);

/* A stay in a namespace, which ends with its scope. */
struct netns_stay {
    int home; /* -1 if it never left */
    bool arrived;
};

struct netns_stay netns_enter(uint64_t inode);
struct netns_stay netns_enter_path(const struct netns *netns);
void netns_leave(struct netns_stay *stay);

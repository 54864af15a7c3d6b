/* The long deny list and the many bans, as files for each limiter. A tenth of each is IPv6. */
#pragma once

#include "xdplimit/base.h"

/* A folder that lasts for the whole run, where a lab lasts for one scene. */
#define SCRATCH "/dev/shm"

#define DENY_FILE SCRATCH "/deny.txt"
#define BANS_FILE SCRATCH "/bans.txt"

enum {
    DENY_ENTRIES = 1000000,
    BAN_ENTRIES = 100000,
    /* So many of POOL_LISTED's first sources are on the list in both families. */
    DENIED_SOURCES = DENY_ENTRIES / 10,
};

/* Writes all the files, unless an earlier scene did. */
void lists_write(void);

/* Declares the sets deny_hosts, deny_networks and bans. */
const char *lists_nftables_file(enum xl_family family);

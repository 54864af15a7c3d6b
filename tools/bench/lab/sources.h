/*
 * Source addresses: a fixed permutation of all 2^32, less those that are not public unicast. Each
 * pool is its own stretch of the permutation, so pools are scattered among each other yet disjoint.
 */
#pragma once

#include <stdint.h>

#include "util/error.h"

enum {
    DENY_LIST_ENTRIES = 1000000
};

enum pool {
    POOL_CLIENTS,
    POOL_LISTED, /* The first DENY_LIST_ENTRIES are on the deny list; no other pool's address is. */
    POOL_FLOOD,
};

struct sources {
    enum pool pool;
    uint32_t first;
    uint32_t position;
    uint32_t cycle;
    uint32_t given;
};

/*
 * Starts over after `cycle` addresses. With a cycle of 0 none repeats, in or between lanes, for
 * more than a billion addresses a lane.
 */
struct sources sources_start(enum pool pool, uint32_t cycle, unsigned lane);
uint32_t sources_next(struct sources *sources);

/* Distinct prefixes: mostly single addresses, as in public lists, and the rest /22 to /28. */
enum result sources_write_deny_list(const char *path);

/*
 * Sources, by number: a fixed permutation of all 2^32, less those that are not public unicast. Each
 * pool is its own stretch of the permutation, so pools are scattered among each other yet disjoint.
 */
#pragma once

#include "policy/text/address.h"

enum pool {
    POOL_FLOOD,
    POOL_CLIENTS,
    POOL_BANNED,
    POOL_LISTED, /* No other pool's source is in one of these sources' listed_prefix(). */
};

struct sources {
    enum pool pool;
    uint32_t first;
    uint32_t position;
    uint32_t cycle;
    uint32_t given;
};

/*
 * Starts over after `cycle` sources. With a cycle of 0 none repeats, in or between lanes, for
 * more than a billion sources a lane.
 */
struct sources sources_start(enum pool pool, uint32_t cycle, unsigned lane);
uint32_t sources_next(struct sources *sources);

/* Before the first source: moves on to others, which share none with the cycles before them. */
void sources_skip_cycles(struct sources *sources, uint32_t cycles);

/* The IPv4 address with this number, or a host in that /64 of 2001:db8::/32. */
struct prefix source_address(enum xl_family family, uint32_t number);

/* Mostly the source alone, as in public lists. One IPv4 entry in 16 is a /22 to /28. */
struct prefix listed_prefix(enum xl_family family, uint32_t number);

/* A permutation that looks random. */
uint32_t scatter(uint32_t x);

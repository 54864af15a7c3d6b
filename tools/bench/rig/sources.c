#include "rig/sources.h"

#include <stdbool.h>

#include "util/memory.h"

enum {
    POOL_STRIDE = 1 << 24,
    BLOCK_LENGTH = 22,
    LONGEST_NETWORK = 28,
    BLOCKS_PER_NETWORK = 16
};

/* Every step can be undone, so this is a permutation. */
uint32_t scatter(uint32_t x)
{
    x = (x ^ x >> 16) * 0x7feb352dU;
    x = (x ^ x >> 15) * 0x846ca68bU;
    return x ^ x >> 16;
}

/* Leaves out every /8 that holds a special range. */
static bool is_public(uint32_t address)
{
    static const bool special[224] = {
        [0] = true,   [10] = true,  [100] = true, [127] = true, [169] = true,
        [172] = true, [192] = true, [198] = true, [203] = true,
    };

    return address >> 24 < ARRAY_SIZE(special) && !special[address >> 24];
}

/* Some /22 blocks are set aside for the list's networks, which thus cover no unlisted source. */
static unsigned listed_length(uint32_t address)
{
    const uint32_t hash = scatter(address >> (32 - BLOCK_LENGTH));

    if (hash % BLOCKS_PER_NETWORK)
        return 32;
    return BLOCK_LENGTH + hash / BLOCKS_PER_NETWORK % (LONGEST_NETWORK - BLOCK_LENGTH + 1);
}

/* The flood comes last, with no pool in its way. */
struct sources sources_start(enum pool pool, uint32_t cycle, unsigned lane)
{
    const uint32_t first = (uint32_t)(POOL_LISTED - pool) * POOL_STRIDE + (cycle ? 0 : lane << 31);

    return (struct sources){.pool = pool, .first = first, .position = first, .cycle = cycle};
}

uint32_t sources_next(struct sources *sources)
{
    if (sources->cycle && sources->given++ == sources->cycle) {
        sources->position = sources->first;
        sources->given = 1;
    }
    for (;;) {
        const uint32_t address = scatter(sources->position++);
        if (is_public(address) && (sources->pool == POOL_LISTED || listed_length(address) == 32))
            return address;
    }
}

void sources_skip_cycles(struct sources *sources, uint32_t cycles)
{
    struct sources endless = {.pool = sources->pool, .position = sources->first};

    for (uint64_t left = (uint64_t)cycles * sources->cycle; left; left--)
        sources_next(&endless);
    sources->first = sources->position = endless.position;
}

struct prefix source_address(enum xl_family family, uint32_t number)
{
    if (family == XL_IPV4)
        return (struct prefix){{(uint64_t)number << 32, 0}, XL_IPV4, 32};
    return (struct prefix){{0x20010db800000000 | number, 1}, XL_IPV6, 128};
}

struct prefix listed_prefix(enum xl_family family, uint32_t number)
{
    return prefix_widen(source_address(family, number),
                        family == XL_IPV4 ? listed_length(number) : 64);
}

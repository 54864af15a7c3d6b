#include "lab/sources.h"

#include <stdbool.h>

#include "util/memory.h"

enum {
    POOL_STRIDE = 1 << 24,
    BLOCK_LENGTH = 22,
    LONGEST_NETWORK = 28,
    BLOCKS_PER_NETWORK = 16
};

/* Every step can be undone, so this is a permutation. */
static uint32_t scatter(uint32_t x)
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

struct sources sources_start(enum pool pool, uint32_t cycle, unsigned lane)
{
    const uint32_t first = (uint32_t)pool * POOL_STRIDE + (cycle ? 0 : lane << 31);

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

enum result sources_write_deny_list(const char *path)
{
    AUTO_FREE uint8_t *networks_seen = allocate(1U << (LONGEST_NETWORK - 3), 1);
    AUTO_FCLOSE FILE *file = fopen(path, "we");
    struct sources sources = sources_start(POOL_LISTED, 0, 0);

    if (!file)
        return FAIL("cannot open %s: %m", path);
    for (unsigned written = 0; written < DENY_LIST_ENTRIES;) {
        const uint32_t address = sources_next(&sources);
        const unsigned length = listed_length(address);
        const uint32_t prefix = address & ~0U << (32 - length);

        if (length < 32) {
            const uint32_t bit = prefix >> (32 - LONGEST_NETWORK);
            if (networks_seen[bit / 8] & 1U << bit % 8)
                continue;
            networks_seen[bit / 8] |= 1U << bit % 8;
        }
        fprintf(file, "%u.%u.%u.%u/%u\n", prefix >> 24, prefix >> 16 & 255, prefix >> 8 & 255,
                prefix & 255, length);
        written++;
    }
    return fflush(file) ? FAIL("cannot write %s: %m", path) : RESULT_OK;
}

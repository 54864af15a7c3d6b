/* Seeded randomness, the same on every machine. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct random {
    uint64_t state; /* any seed */
};

uint64_t random_next(struct random *random);

/* Both ends are included. */
uint64_t random_between(struct random *random, uint64_t low, uint64_t high);

/* As random_between(), but each power of two is as likely as any other. */
uint64_t random_magnitude(struct random *random, uint64_t low, uint64_t high);

bool random_one_in(struct random *random, uint64_t count);

#define RANDOM_PICK(random, array)                                                                 \
    ((array)[random_between(random, 0, sizeof(array) / sizeof((array)[0]) - 1)])

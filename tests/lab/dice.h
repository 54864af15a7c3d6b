/* Seeded chance, for traffic that is made up. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct dice {
    uint64_t state;
};

/* SplitMix64. */
static inline uint64_t dice_roll(struct dice *dice)
{
    uint64_t value = dice->state += 0x9e3779b97f4a7c15;

    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

/* Both ends included. */
static inline uint32_t dice_between(struct dice *dice, uint32_t least, uint32_t most)
{
    return least + dice_roll(dice) % (most - least + 1ULL);
}

static inline void dice_fill(struct dice *dice, uint8_t *bytes, size_t size)
{
    uint64_t word = 0;

    for (size_t i = 0; i < size; i++, word >>= 8) {
        word = i % sizeof(word) ? word : dice_roll(dice);
        bytes[i] = (uint8_t)word;
    }
}

#include "model/random.h"

/* SplitMix64. */
uint64_t random_next(struct random *random)
{
    uint64_t bits = random->state += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

uint64_t random_between(struct random *random, uint64_t low, uint64_t high)
{
    const unsigned __int128 count = (unsigned __int128)(high - low) + 1;

    return low + (uint64_t)(random_next(random) * count >> 64);
}

uint64_t random_magnitude(struct random *random, uint64_t low, uint64_t high)
{
    const uint64_t span = high - low;
    const uint64_t bits = 64 - (uint64_t)__builtin_clzll(span | 1);

    return low + random_between(random, 0, span >> random_between(random, 0, bits - 1));
}

bool random_one_in(struct random *random, uint64_t count)
{
    return random_between(random, 1, count) == 1;
}

/* A comparison that several reports sort by, with the sign of strcmp(). */
#pragma once

#include <stdint.h>

static inline int descending(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

/* Finding the ledger's slots that other servers have yet to hear of. */
#pragma once

#include "kernel/state/ledger.h"

/* The first slot from `slots.first` on with anything unsent, or `slots.end`. Within one table. */
static inline uint32_t next_unsent(const struct limiter *limiter, struct slots slots)
{
    if (slots.first >= slots.end)
        return slots.end;

    const __s32 *counter = ledger_unsent(limiter, slots.first);

    /* Nearly all are 0, so this goes a set at a time. A change that it misses waits a round. */
    while (slots.first < slots.end && !*counter) {
        static const struct xl_unsent none;
        const bool whole_set =
            slots.first % XL_SET_SLOTS == 0 && __builtin_memcmp(counter, &none, sizeof(none)) == 0;
        const uint32_t step = whole_set ? XL_SET_SLOTS : 1;

        slots.first += step;
        counter += step;
    }
    return slots.first;
}

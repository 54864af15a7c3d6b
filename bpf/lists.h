/* Finding an address in the policy's lists. */
#pragma once

#include "maps.h"

/* Enough for the spans of the longest lists. */
#define SEARCH_STEPS 24

/* In: an address. Out: what the lists say of it; untouched if nothing. */
struct listing {
    struct xl_address address;
    __u64 rules;
    __u32 listed;
    __u32 bank;
};

SUBPROGRAM int search_spans(const struct xl_address_table *table, struct listing *listing)
{
    if (!table || !listing)
        return 0;

    void *cells = element(&xdplimit_lists, listing->bank);
    const __u64 offset = listing->address.high - table->base;
    const __u32 mark = offset >> table->mark_shift % 64;
    const __u32 index = offset >> table->bucket_shift % 64;

    if (!cells)
        return 0;

    const union xl_cell *cell = element(cells, table->marks_cell + mark / XL_CELL_MARKS);

    if (!cell || !(cell->marks[mark / 64 % 4] >> mark % 64 & 1))
        return 0;
    cell = element(cells, table->buckets_cell + index / XL_CELL_BUCKETS);
    if (!cell)
        return 0;

    /* The last span that starts at or below the address. The bucket's first one does. */
    struct xl_bucket range = cell->buckets[index % XL_CELL_BUCKETS];

    XL_LOOP
    for (__u32 step = 0; step < SEARCH_STEPS && range.count > 1; step++) {
        const __u32 half = range.count / 2;

        cell = element(cells, range.first + half);
        if (!cell)
            return 0;
        if (cell->span.first.high < listing->address.high ||
            (cell->span.first.high == listing->address.high &&
             cell->span.first.low <= listing->address.low))
            range.first += half;
        range.count -= half;
    }
    cell = element(cells, range.first);
    if (cell) {
        listing->rules = cell->span.rules;
        listing->listed = cell->span.listed;
    }
    return 0;
}

XL_INLINE struct listing look_up(const struct xl_policy *policy,
                                 const struct xl_address_table tables[XL_FAMILIES], __u8 family,
                                 const struct xl_address *address)
{
    const struct xl_address_table *table = &tables[bounded(family, XL_FAMILIES)];
    const __u64 offset = address->high - table->base;
    const __u64 mark = (offset >> table->coarse_shift % 64) % XL_COARSE_MARKS;

    if (offset > table->reach || !(table->coarse[mark / 64] >> mark % 64 & 1))
        return (struct listing){};

    struct listing listing = {.address = *address, .bank = policy->bank};

    search_spans(table, &listing);
    return listing;
}

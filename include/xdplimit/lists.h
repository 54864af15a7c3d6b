/* Finding an address in the policy's lists: see struct xl_address_table. */
#pragma once

#include "xdplimit/policy.h"

/* Enough for the spans of the longest lists. */
#define XL_SEARCH_STEPS 24

/* Whoever includes this file defines it. NULL past the last cell. */
XL_INLINE const union xl_cell *xl_cell_at(void *cells, __u32 index);

/* Tells most unlisted addresses, with no cell. */
XL_INLINE bool xl_may_be_listed(const struct xl_address_table *table,
                                const struct xl_address *address)
{
    const __u64 offset = address->high - table->base;
    const __u64 mark = (offset >> table->coarse_shift % 64) % XL_COARSE_MARKS;

    return offset <= table->reach && table->coarse[mark / 64] >> mark % 64 & 1;
}

/* For an address that may be listed: the span that it lies in, or NULL if no list holds it. */
XL_INLINE const struct xl_span *xl_find_span(const struct xl_address_table *table, void *cells,
                                             const struct xl_address *address)
{
    const __u64 offset = address->high - table->base;
    const __u32 mark = offset >> table->mark_shift % 64;
    const __u32 index = offset >> table->bucket_shift % 64;
    const union xl_cell *cell = xl_cell_at(cells, table->marks_cell + mark / XL_CELL_MARKS);

    if (!cell || !(cell->marks[mark / 64 % 4] >> mark % 64 & 1))
        return (const struct xl_span *)0;
    cell = xl_cell_at(cells, table->buckets_cell + index / XL_CELL_BUCKETS);
    if (!cell)
        return (const struct xl_span *)0;

    /* The last span that starts at or below the address. The bucket's first one does. */
    struct xl_bucket range = cell->buckets[index % XL_CELL_BUCKETS];

    XL_LOOP
    for (__u32 step = 0; step < XL_SEARCH_STEPS && range.count > 1; step++) {
        const __u32 half = range.count / 2;

        cell = xl_cell_at(cells, range.first + half);
        if (!cell)
            return (const struct xl_span *)0;
        if (cell->span.first.high < address->high ||
            (cell->span.first.high == address->high && cell->span.first.low <= address->low))
            range.first += half;
        range.count -= half;
    }
    return (const struct xl_span *)xl_cell_at(cells, range.first);
}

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
    const __u64 offset = address->high - table->index.base;
    const __u64 mark = (offset >> table->index.coarse_shift % 64) % XL_COARSE_MARKS;

    return offset <= table->index.reach && table->coarse[mark / 64] >> mark % 64 & 1;
}

/* The span that an address lies in, or NULL if none of these lists holds it. */
XL_INLINE const struct xl_span *xl_search_index(const struct xl_span_index *table, void *cells,
                                                const struct xl_address *address)
{
    const __u64 offset = address->high - table->base;
    const __u32 mark = offset >> table->mark_shift % 64;
    const __u32 index = offset >> table->bucket_shift % 64;

    if (!table->marks_cell || offset > table->reach)
        return (const struct xl_span *)0;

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

XL_INLINE const struct xl_span *xl_join_spans(const struct xl_address_table *table, void *cells,
                                              const struct xl_address *address, struct xl_span *sum)
{
    const struct xl_span *span = xl_search_index(&table->index, cells, address);

    if (span) {
        sum->rules = span->rules;
        sum->listed = span->listed;
    }

    const union xl_cell *files =
        table->index.files_cell ? xl_cell_at(cells, table->index.files_cell) : (void *)0;

    span = files ? xl_search_index(&files->index, cells, address) : (void *)0;
    if (span) {
        __u64 tiers = span->rules;

        sum->listed |= span->listed;
        XL_LOOP
        for (__u32 byte = 0; byte < sizeof(tiers) && tiers; byte++, tiers >>= 8) {
            const union xl_cell *cell = xl_cell_at(
                cells, files->index.tiers_cell + (byte << 8 | (__u8)tiers) / XL_CELL_RULES);

            if (cell)
                sum->rules |= cell->rules[tiers % XL_CELL_RULES];
        }
    }
    return sum->rules || sum->listed ? sum : (void *)0;
}

/*
 * For an address that may be listed: all that the lists say of it, or NULL if none holds it. That
 * lasts to the end of the caller's block.
 */
#define xl_find_span(table, cells, address)                                                        \
    xl_join_spans(table, cells, address, &(struct xl_span){0})

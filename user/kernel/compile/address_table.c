#include "kernel/compile/address_table.h"

#include <sys/param.h>

#include "util/memory.h"

/* With this many marks a span, few unlisted addresses get past the bitmap. */
enum {
    MARKS_A_SPAN = 8,
    MAX_MARKS = 1 << 24,
    MAX_BUCKETS = 1 << 21,
};

static bool is_listed(const struct xl_span *span)
{
    return span->rules || span->listed;
}

/* The high half of a span's last address. */
static uint64_t last_high(const struct spans *spans, size_t i)
{
    if (i + 1 == spans->count)
        return ~0ULL;
    return spans->items[i + 1].first.high - !spans->items[i + 1].first.low;
}

/* The least shift that brings every offset below `count`. */
static uint8_t shift_for(uint64_t reach, uint64_t count)
{
    uint8_t shift = 0;

    while (reach >> shift >= count)
        shift++;
    return shift;
}

/* Returns the number of the first of the new cells, which are zero. */
static uint32_t add_cells(struct cells *cells, size_t count)
{
    const size_t first = cells->count;

    for (size_t i = 0; i < count; i++)
        APPEND(cells->items, cells->count, (union xl_cell){0});
    return first;
}

static void set_marks(__u64 *marks, const struct xl_address_table *table, const struct spans *spans,
                      uint8_t shift)
{
    for (size_t i = 0; i < spans->count; i++) {
        if (!is_listed(&spans->items[i]))
            continue;

        const uint64_t last = (last_high(spans, i) - table->base) >> shift;

        for (uint64_t mark = (spans->items[i].first.high - table->base) >> shift; mark <= last;
             mark++)
            marks[mark / 64] |= 1ULL << mark % 64;
    }
}

static void fill_buckets(struct xl_bucket *buckets, const struct xl_address_table *table,
                         const struct spans *spans, uint32_t spans_cell)
{
    const uint64_t width_mask = (1ULL << table->bucket_shift) - 1;
    size_t first = 0, last = 0;

    for (uint64_t bucket = 0; bucket <= table->reach >> table->bucket_shift; bucket++) {
        const uint64_t offset = bucket << table->bucket_shift;
        const struct xl_address lowest = {table->base + offset, 0};
        const uint64_t highest = table->base + MIN(offset | width_mask, table->reach);

        while (first + 1 < spans->count && !xl_address_below(lowest, spans->items[first + 1].first))
            first++;
        while (last + 1 < spans->count && spans->items[last + 1].first.high <= highest)
            last++;
        buckets[bucket] = (struct xl_bucket){spans_cell + first, last - first + 1};
    }
}

void address_table_build(struct xl_address_table *table, const struct spans *spans,
                         struct cells *cells)
{
    /* No two neighbours are both unlisted. */
    const size_t first = !is_listed(&spans->items[0]);

    if (first == spans->count)
        return;

    const size_t last = spans->count - 1 - !is_listed(&spans->items[spans->count - 1]);

    table->base = spans->items[first].first.high;
    table->reach = last_high(spans, last) - table->base;
    table->coarse_shift = shift_for(table->reach, XL_COARSE_MARKS);
    table->mark_shift =
        shift_for(table->reach, MIN(MAX(spans->count * MARKS_A_SPAN, XL_COARSE_MARKS), MAX_MARKS));
    table->bucket_shift = shift_for(table->reach, MIN(spans->count + 1, MAX_BUCKETS));

    const uint32_t spans_cell = add_cells(cells, spans->count);

    table->marks_cell = add_cells(cells, (table->reach >> table->mark_shift) / XL_CELL_MARKS + 1);
    table->buckets_cell =
        add_cells(cells, (table->reach >> table->bucket_shift) / XL_CELL_BUCKETS + 1);
    for (size_t i = 0; i < spans->count; i++)
        cells->items[spans_cell + i].span = spans->items[i];
    set_marks(table->coarse, table, spans, table->coarse_shift);
    set_marks((__u64 *)&cells->items[table->marks_cell], table, spans, table->mark_shift);
    fill_buckets((struct xl_bucket *)&cells->items[table->buckets_cell], table, spans, spans_cell);
}

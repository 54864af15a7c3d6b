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

union xl_cell *cells_add(struct cells *cells, size_t count, __u32 *number)
{
    const size_t first = cells->count;

    for (size_t i = 0; i < count; i++)
        APPEND(cells->items, cells->count, (union xl_cell){0});
    *number = cells->first + first;
    return &cells->items[first];
}

void cells_free(struct cells *cells)
{
    free(cells->items);
}

static void mark_offsets(__u64 *marks, uint64_t first, uint64_t last, uint8_t shift)
{
    for (uint64_t mark = first >> shift; mark <= last >> shift; mark++)
        marks[mark / 64] |= 1ULL << mark % 64;
}

static void set_marks(__u64 *marks, const struct xl_span_index *table, const struct spans *spans,
                      uint8_t shift)
{
    for (size_t i = 0; i < spans->count; i++)
        if (is_listed(&spans->items[i]))
            mark_offsets(marks, spans->items[i].first.high - table->base,
                         last_high(spans, i) - table->base, shift);
}

static void copy_coarse_marks(struct xl_address_table *table, const struct xl_address_table *files)
{
    const uint64_t lead = files->index.base - table->index.base;
    const uint8_t shift = files->index.coarse_shift;

    for (uint64_t mark = 0; mark <= files->index.reach >> shift; mark++)
        if (files->coarse[mark / 64] >> mark % 64 & 1)
            mark_offsets(table->coarse, lead + (mark << shift),
                         lead + MIN(mark << shift | ((1ULL << shift) - 1), files->index.reach),
                         table->index.coarse_shift);
}

static void fill_buckets(struct xl_bucket *buckets, const struct xl_span_index *table,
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

static void index_spans(struct xl_span_index *index, const struct spans *spans, struct cells *cells)
{
    const uint64_t reach = index->reach;
    __u32 spans_cell = 0;
    union xl_cell *added = cells_add(cells, spans->count, &spans_cell);

    for (size_t i = 0; i < spans->count; i++)
        added[i].span = spans->items[i];
    index->mark_shift =
        shift_for(reach, MIN(MAX(spans->count * MARKS_A_SPAN, XL_COARSE_MARKS), MAX_MARKS));
    added = cells_add(cells, (reach >> index->mark_shift) / XL_CELL_MARKS + 1, &index->marks_cell);
    set_marks((__u64 *)added, index, spans, index->mark_shift);
    index->bucket_shift = shift_for(reach, MIN(spans->count + 1, MAX_BUCKETS));
    added = cells_add(cells, (reach >> index->bucket_shift) / XL_CELL_BUCKETS + 1,
                      &index->buckets_cell);
    fill_buckets((struct xl_bucket *)added, index, spans, spans_cell);
}

void address_table_build(struct xl_address_table *table, const struct spans *spans,
                         const struct xl_address_table *files, struct cells *cells)
{
    /* No two neighbours are both unlisted. */
    const size_t first = !is_listed(&spans->items[0]);
    struct xl_span_index *index = &table->index;
    uint64_t lowest = files ? files->index.base : UINT64_MAX;
    uint64_t highest = files ? files->index.base + files->index.reach : 0;

    if (first < spans->count) {
        const size_t last = spans->count - 1 - !is_listed(&spans->items[spans->count - 1]);

        lowest = MIN(lowest, spans->items[first].first.high);
        highest = MAX(highest, last_high(spans, last));
    }
    if (lowest > highest)
        return;
    index->base = lowest;
    index->reach = highest - lowest;
    index->coarse_shift = shift_for(index->reach, XL_COARSE_MARKS);
    set_marks(table->coarse, index, spans, index->coarse_shift);
    if (files)
        copy_coarse_marks(table, files);
    if (first < spans->count)
        index_spans(index, spans, cells);
}

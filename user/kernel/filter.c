#include "kernel/filter.h"

#include "kernel/ledger.h"
#include "util/memory.h"
#include "xdplimit/filter.h"

/* A top bit would make every source of the line seem known, and so send it the slow way. */
static void clear_top_bits(__u64 *words)
{
    for (size_t i = 0; i < XL_ACQUAINTANCE_WORDS; i++)
        if (words[i] & XL_LANE_HIGHS)
            __atomic_fetch_and(&words[i], ~XL_LANE_HIGHS, __ATOMIC_RELAXED);
}

static __u64 *words_from(const struct mapping *filter, uint32_t bucket)
{
    return (__u64 *)((struct xl_filter_bucket *)filter->bytes + bucket);
}

enum result filter_rebuild(const struct limiter *limiter)
{
    const struct xl_geometry *geometry = &limiter->control->geometry;
    const uint32_t lines = geometry_filter_lines(geometry);
    const struct slots slots = ledger_slots(limiter, XL_TABLE_SOURCES);
    CLEANUP(mapping_close) struct mapping filter = {0};

    TRY(mapping_open(limiter->maps[MAP_FILTER], &filter));
    for (uint32_t line = 0; line < lines; line++)
        clear_top_bits(words_from(&filter, line * XL_LINE_BUCKETS));
    for (uint32_t slot = slots.first; slot < slots.end; slot++) {
        if (!ledger_is_used(limiter, slot))
            continue;

        const uint64_t hash =
            xl_filter_hash(&geometry->seed, ledger_entry(limiter, slot)->address.high, 0);
        __u64 *words = words_from(&filter, xl_filter_line(hash, lines));

        xl_acquaint((__u64 *const[]){&words[0], &words[1], &words[2]}, hash);
    }
    return RESULT_OK;
}

/* Finding and making this CPU's memos. */
#pragma once

#include "maps.h"

/* A memo in use is not given up, or sources that share a line would evict each other in turn. */
#define MEMO_IDLE_MS 1000

/* So short that the stamp cannot come round again meanwhile. */
#define LONGEST_REFUSAL_MS 10000

#define STAMP_MASK ((1U << XL_STAMP_BITS) - 1)

/* Changes whenever room may have come back early. Read it before the ledger. */
XL_INLINE __u32 stamp_of(const struct xl_control *control, __u64 generation)
{
    return (generation + READ_ONCE(control->pardons)) & STAMP_MASK;
}

XL_INLINE __u64 moment_of(__u64 time_ms, __u32 stamp)
{
    return time_ms << XL_STAMP_BITS | stamp;
}

XL_INLINE __u64 refusal_until(__u64 end_ms, __u64 now_ms, __u32 stamp)
{
    return moment_of(xl_min(end_ms, now_ms + LONGEST_REFUSAL_MS), stamp);
}

XL_INLINE bool memo_refuses(const struct xl_memo *memo, __u64 moment)
{
    return memo->refusal > moment && !((memo->refusal ^ moment) & STAMP_MASK);
}

XL_INLINE __u32 first_memo_line(void)
{
    return bpf_get_smp_processor_id() * setup.geometry.memo_lines;
}

/* A source's memo stands in this line or, if that was in use, in its neighbour. */
XL_INLINE __u32 memo_home(__u32 first_line, __u64 address, __u32 name)
{
    const __u64 mixed = (address ^ address >> 32 ^ setup.geometry.seed.word[0]) *
                            (setup.geometry.seed.word[1] | 1) +
                        name * setup.geometry.seed.word[4];
    const __u64 hash = (mixed ^ mixed >> 32) * XL_GOLDEN_RATIO;

    return first_line + ((hash >> 32) & (setup.geometry.memo_lines - 1));
}

XL_INLINE __u32 memo_neighbour(__u32 home)
{
    return home ^ 1;
}

XL_INLINE struct xl_memo *memo_in(__u32 line_number, __u64 address, __u32 name)
{
    struct xl_memo_line *line = element(&xdplimit_memos, line_number);

    if (!line)
        return NULL;

    /* Without a branch, which a flood from many sources would often mispredict. */
    __u64 second = (line->way[1].address ^ address) | (line->way[1].name ^ name);

    second = ~(second | -second) >> 63;
    barrier_var(second);

    struct xl_memo *memo = &line->way[second & 1];

    return likely(memo->address == address && memo->name == name) ? memo : NULL;
}

XL_INLINE struct xl_memo *find_memo(__u32 first_line, __u64 address, __u32 name)
{
    const __u32 home = memo_home(first_line, address, name);
    struct xl_memo *memo = memo_in(home, address, name);

    return likely(memo) ? memo : memo_in(memo_neighbour(home), address, name);
}

/* The memo that has been idle longer, unless both are in use. */
XL_INLINE struct xl_memo *idle_memo(__u32 line_number, __u64 now_ms)
{
    struct xl_memo_line *line = element(&xdplimit_memos, line_number);

    if (!line)
        return NULL;

    const __u32 first = line->way[0].name ? (__u32)now_ms - line->way[0].seen_ms : ~0U;
    const __u32 second = line->way[1].name ? (__u32)now_ms - line->way[1].seen_ms : ~0U;

    if (first >= second)
        return first >= MEMO_IDLE_MS ? &line->way[0] : NULL;
    return second >= MEMO_IDLE_MS ? &line->way[1] : NULL;
}

/* Whether a search is worth making: see xdplimit/hints.h. `hints` is a map of those. */
#pragma once

#include "lib/maps.h"

XL_INLINE bool is_hinted(void *hints, __u32 bucket, __u64 hash)
{
    const __u64 *word = element(hints, bucket / XL_HINTED_BUCKETS);

    return word && (*word & xl_hint(bucket, hash));
}

XL_INLINE void give_hint(void *hints, __u32 bucket, __u64 hash)
{
    __u64 *word = element(hints, bucket / XL_HINTED_BUCKETS);

    if (word)
        xl_give_hint(word, xl_hint(bucket, hash));
}

/* After a search in vain. `needed` works out the hints of the bucket's live entries. */
#define REVIEW_HINT(hints, bucket, hash, needed)                                                   \
    do {                                                                                           \
        __u64 *word = element(hints, (bucket) / XL_HINTED_BUCKETS);                                \
        const __u64 hint = xl_hint(bucket, hash);                                                  \
                                                                                                   \
        if (word && !(hint & (needed)) && (hint & __sync_fetch_and_and(word, ~hint)) &&            \
            (hint & (needed)))                                                                     \
            xl_give_hint(word, hint);                                                              \
    } while (0)

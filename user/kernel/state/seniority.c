#include "kernel/state/seniority.h"

#include "xdplimit/hints.h"
#include "xdplimit/regulars.h"

void regular_add(const struct limiter *limiter, struct prefix source)
{
    const struct xl_geometry *geometry = &limiter->control->geometry;
    const uint64_t hash = xl_source_hash(&geometry->seed, &source.address, source.family,
                                         xl_scope_of(source.family, source.address.high));
    const uint32_t now = xl_seniority_time(limiter_now_ms(limiter));
    const union xl_seniority seniority = {.age = XL_SENIOR_AGE, .fingerprint = hash, .last = now};
    const uint32_t index = xl_scale(hash, geometry->regular_buckets);
    struct xl_seniority_bucket *buckets = limiter->mapped[MAP_SENIORITY].bytes;
    __u64 *hints = limiter->mapped[MAP_REGULAR_HINTS].bytes;
    const uint32_t way = xl_seniority_victim(&buckets[index], hash, now);

    __atomic_store_n(&buckets[index].way[way].word, seniority.word, __ATOMIC_RELAXED);
    xl_give_hint(&hints[index / XL_HINTED_BUCKETS], xl_hint(index, hash));
}

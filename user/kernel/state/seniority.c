#include "kernel/state/seniority.h"

#include "xdplimit/regulars.h"

void regular_add(const struct limiter *limiter, struct prefix source)
{
    const struct xl_geometry *geometry = &limiter->control->geometry;
    const uint64_t hash = xl_source_hash(&geometry->seed, &source.address, source.family,
                                         xl_scope_of(source.family, source.address.high));
    const uint32_t now = xl_seniority_time(limiter_now_ms(limiter));
    const union xl_seniority seniority = {.age = XL_SENIOR_AGE, .fingerprint = hash, .last = now};
    struct xl_seniority_bucket *bucket =
        (struct xl_seniority_bucket *)limiter->mapped[MAP_SENIORITY].bytes +
        xl_scale(hash, geometry->seniority_buckets);

    __atomic_store_n(&bucket->way[xl_seniority_victim(bucket, hash, now)].word, seniority.word,
                     __ATOMIC_RELAXED);
}

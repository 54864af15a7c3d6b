#include "kernel/state/customers.h"

#include "xdplimit/flow.h"

void customer_note(const struct limiter *limiter, struct prefix source, uint64_t now_ms)
{
    const struct xl_geometry *geometry = &limiter->control->geometry;
    struct xl_flow_bucket *buckets = limiter->mapped[MAP_CUSTOMERS].bytes;
    const uint64_t hash =
        xl_customer_hash(xl_source_hash(&geometry->seed, &source.address, source.family,
                                        xl_scope_of(source.family, source.address.high)));
    const union xl_flow flow = {.fingerprint = (uint32_t)hash,
                                .end = (now_ms >> XL_FLOW_TIME_SHIFT) + XL_FLOW_CUSTOMER};

    while (!xl_flow_put(&buckets[xl_scale(hash, geometry->regular_buckets)], flow))
        continue;
}

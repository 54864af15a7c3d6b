#include "kernel/state/known.h"

#include <netinet/in.h>

#include "host/connections.h"
#include "host/network.h"
#include "util/memory.h"
#include "xdplimit/flow.h"
#include "xdplimit/hints.h"
#include "xdplimit/local.h"
#include "xdplimit/regulars.h"

static void add_flow(const struct connection *connection, void *state)
{
    const struct limiter *limiter = state;
    const struct xl_geometry *geometry = &limiter->control->geometry;
    struct xl_flow_bucket *buckets = limiter->mapped[MAP_FLOWS].bytes;
    __u64 *hints = limiter->mapped[MAP_FLOW_HINTS].bytes;
    struct xl_open_ports *ports = limiter->mapped[MAP_PORTS].bytes;
    const uint32_t now = limiter_now_ms(limiter) >> XL_FLOW_TIME_SHIFT;
    const bool is_tcp = connection->protocol == IPPROTO_TCP;
    const uint64_t hash =
        xl_flow_hash(&geometry->seed, &connection->remote.address, &connection->local.address,
                     connection->remote.port, connection->local.port, connection->protocol);
    const union xl_flow flow = {.fingerprint = (uint32_t)hash,
                                .end = now + (is_tcp ? XL_FLOW_ESTABLISHED : XL_FLOW_BRIEF)};
    uint32_t index = xl_flow_bucket_of(hash, XL_FLOW_INBOUND, geometry->flow_buckets);

    if (connection->opener == LIKELY_OPENED_HERE &&
        xl_flow_find(&buckets[index], flow.fingerprint, now))
        return;
    if (connection->opener != OPENED_BY_PEER) {
        index = xl_flow_bucket_of(hash, XL_FLOW_OUTBOUND, geometry->flow_buckets);
        xl_keep_port_open(&ports->until[!is_tcp][connection->local.port >> XL_PORT_BLOCK_SHIFT],
                          flow.end, now);
    }
    while (!xl_flow_put(&buckets[index], flow))
        continue;
    xl_give_hint(&hints[index / XL_HINTED_BUCKETS], xl_hint(index, hash));
}

/* Conntrack first, as it knows who opened a UDP flow. */
void flows_add_existing(const struct limiter *limiter)
{
    tracked_connections_visit(add_flow, (void *)limiter);
    socket_connections_visit(add_flow, (void *)limiter);
}

static void mark_for_good(const struct limiter *limiter, struct xl_address address,
                          enum xl_local_kind kind, uint32_t netns)
{
    struct xl_flow_bucket *buckets = limiter->mapped[MAP_LOCAL].bytes;
    const uint64_t hash =
        xl_local_mark(&limiter->control->geometry.seed, address.high, address.low, kind, netns);

    while (!xl_flow_put(&buckets[xl_local_bucket_of(hash)],
                        (union xl_flow){.fingerprint = (uint32_t)hash, .end = INT32_MAX}))
        continue;
}

void own_addresses_mark(const struct limiter *limiter)
{
    CLEANUP(own_addresses_free) struct own_addresses own = own_addresses_find();
    const uint32_t netns = netns_current();

    for (size_t i = 0; i < own.count; i++) {
        const struct own_address *each = &own.items[i];

        mark_for_good(limiter, each->address.address, XL_LOCAL_OWN, netns);
        if (each->broadcast.high) {
            mark_for_good(limiter, each->broadcast, XL_LOCAL_OWN, netns);
            mark_for_good(limiter, each->broadcast, XL_LOCAL_BROADCAST, netns);
        }
    }
}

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

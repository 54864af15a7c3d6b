#include "kernel/load/maps.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "kernel/load/clock.h"
#include "kernel/load/request_maps.h"
#include "util/memory.h"
#include "xdplimit/cache.h"
#include "xdplimit/hints.h"

enum {
    RULE_BANS = 32768,

    /* With no more of its slots in use, a group overflows less than once in 10^9. */
    KEY_LOAD_PERCENT = 70,
    MIN_KEY_ENTRIES = 16384,
    MAX_KEY_ENTRIES = 100000000,

    /* The default remembers 95% of the last 4 million first packets. */
    FILTER_LINES_FOR_4_SOURCES = 5,
    MIN_FILTER_LINES = 1 << 14,
    AMPLE_FILTER_LINES = 1 << 20,

    /* The default has 393,216 places for flows of each origin. */
    FLOW_BUCKETS_FOR_16_SOURCES = 3,
    MIN_FLOW_BUCKETS = 1 << 12,
    SOURCES_FOR_A_SENIORITY_BUCKET = 16,

    /* Per-CPU values cost memory for every possible CPU, so `sources` is sized as a cache. */
    MIN_COUNTERS = 4096,
    MAX_COUNTER_BYTES = 76 << 20,

    /* With many CPUs, each sees fewer of the sources. */
    MAX_CACHE_LINES = 32768,
    MIN_CACHE_LINES = 256,
    MAX_CACHE_BYTES = 32 << 20,

    /* The kernel's struct htab_elem and struct bucket. */
    HASH_ELEMENT_SIZE = 48,
    HASH_BUCKET_SIZE = 16,
};

static const struct {
    const char *object;
    const char *pin;
} names[MAPS] = {
    [MAP_POLICY] = {"xdplimit_policy", "policy"},
    [MAP_LISTS] = {"xdplimit_lists", "lists"},
    [MAP_DOCUMENTS] = {"xdplimit_docs", "documents"},
    [MAP_FILTER] = {"xdplimit_filter", "filter"},
    [MAP_EVENTS] = {"xdplimit_events", "events"},
    [MAP_FRAGMENTS] = {"xdplimit_frags", "fragments"},
    [MAP_FLOWS] = {"xdplimit_flows", "flows"},
    [MAP_PORTS] = {"xdplimit_ports", "ports"},
    [MAP_HANDSHAKES] = {"xdplimit_handshakes", "handshakes"},
    [MAP_LOCAL] = {"xdplimit_local", "local"},
    [MAP_PATHS] = {"xdplimit_paths", "paths"},
    [MAP_SENIORITY] = {"xdplimit_seniority", "seniority"},
    [MAP_FLOW_HINTS] = {"xdplimit_flow_hints", "flow_hints"},
    [MAP_HANDSHAKE_TAGS] = {"xdplimit_hs_tags", "handshake_tags"},
    [MAP_PROOFS] = {"xdplimit_proofs", "proofs"},
    [MAP_REGULAR_HINTS] = {"xdplimit_regular_hints", "regular_hints"},
    [MAP_TICKETS] = {"xdplimit_tickets", "tickets"},
    [MAP_CUSTOMERS] = {"xdplimit_customers", "customers"},
    [MAP_OPEN] = {"xdplimit_open", "open"},
    [MAP_OPEN_LOCKS] = {"xdplimit_open_locks", "open_locks"},
    [MAP_CONNECTIONS] = {"xdplimit_connections", "connections"},
    [MAP_RESETS] = {"xdplimit_resets", "resets"},
    [MAP_DEMAND] = {"xdplimit_demand", "demand"},
    [MAP_CHALLENGES] = {"xdplimit_challenges", "challenges"},
    [MAP_DROPPERS] = {"xdplimit_floods", "floods"},
    [MAP_FLOOD_LOG] = {"xdplimit_flood_log", "flood_log"},
    [MAP_SAMPLER] = {"xdplimit_pacer", "sampler"},
    [MAP_SAMPLES] = {"xdplimit_samples", "samples"},
    [MAP_BANS] = {"xdplimit_bans", "bans"},
    [MAP_CPU] = {"xdplimit_cpu", "cpu"},
    [MAP_STATS] = {"xdplimit_stats", "stats"},
    [MAP_RULES] = {"xdplimit_rules", "rules"},
    [MAP_SOURCES] = {"xdplimit_source", "sources"},
    [MAP_CACHE] = {"xdplimit_cache", "cache"},
    [MAP_LOCKS] = {"xdplimit_locks", "locks"},
    [MAP_TAGS] = {"xdplimit_tags", "tags"},
    [MAP_PRIORITIES] = {"xdplimit_prio", "priorities"},
    [MAP_UNSENT] = {"xdplimit_unsent", "unsent"},
    [MAP_LEDGER] = {"xdplimit_ledger", "ledger"},
    [MAP_CONTROL] = {"xdplimit_ctl", "control"},
    [MAP_REQUESTS] = {"xdplimit_requests", "requests"},
    [MAP_REQUEST_TAGS] = {"xdplimit_rq_tags", "request_tags"},
    [MAP_REQUEST_PRIORITIES] = {"xdplimit_rq_prio", "request_priorities"},
    [MAP_REQUEST_UNSENT] = {"xdplimit_rq_unsent", "request_unsent"},
    [MAP_REQUEST_NUMBERS] = {"xdplimit_rq_numbers", "request_numbers"},
    [MAP_REQUEST_LEDGER] = {"xdplimit_rq_ledger", "request_ledger"},
};

const char *map_object_name(enum map map)
{
    return names[map].object;
}

const char *map_pin_name(enum map map)
{
    return names[map].pin;
}

char *map_staged_pin_name(enum map map)
{
    return format_text("next_%s", map_pin_name(map));
}

unsigned possible_cpus(void)
{
    return (unsigned)MAX(libbpf_num_possible_cpus(), 1);
}

uint32_t geometry_capacity(const struct xl_geometry *geometry, enum xl_table table)
{
    if (table == XL_TABLE_BANS)
        return RULE_BANS;
    if (table == XL_TABLE_API_KEYS)
        return (uint64_t)geometry->tables[table].sets * XL_SET_SLOTS * KEY_LOAD_PERCENT / 100;
    return geometry->sources;
}

void geometry_fit_keys(struct xl_geometry *geometry, uint64_t entries)
{
    const uint32_t slots = howmany(MIN(entries, MAX_KEY_ENTRIES) * 100, KEY_LOAD_PERCENT);
    struct xl_extent *table = &geometry->tables[XL_TABLE_API_KEYS];

    table->sets = MAX(table->sets, howmany(slots, XL_GROUP_SLOTS) * XL_GROUP_SETS);
}

static uint32_t filter_lines(uint32_t sources)
{
    const uint32_t wanted = MAX(sources / 4 * FILTER_LINES_FOR_4_SOURCES, MIN_FILTER_LINES);

    return MAX(MIN(wanted, AMPLE_FILTER_LINES), sources);
}

static uint32_t cache_lines(uint32_t sources)
{
    const size_t affordable = MAX_CACHE_BYTES / sizeof(struct xl_cache_line) / possible_cpus();
    uint32_t lines = MAX_CACHE_LINES;

    while (lines > MIN_CACHE_LINES && (lines > affordable || lines > sources))
        lines /= 2;
    return lines;
}

struct xl_geometry geometry_new(uint32_t sources)
{
    struct xl_geometry geometry = {
        .sources = sources,
        .filter_lines = filter_lines(sources),
        .flow_buckets = MAX(sources / 16 * FLOW_BUCKETS_FOR_16_SOURCES, MIN_FLOW_BUCKETS),
        .regular_buckets = MAX(sources / SOURCES_FOR_A_SENIORITY_BUCKET, MIN_FLOW_BUCKETS),
        .tick_ns = clock_tick_ns(),
        .cache_lines = cache_lines(sources),
    };
    uint32_t next_set = XL_TOTAL_SLOTS / XL_SET_SLOTS;

    arc4random_buf(&geometry.seed, sizeof(geometry.seed));
    for (enum xl_table table = 0; table < XL_TABLES; table++) {
        /* A quarter more, so that no set overflows before the table holds what was asked. */
        const uint32_t entries = geometry_capacity(&geometry, table);
        const uint32_t groups = howmany(entries + entries / 4, XL_GROUP_SLOTS);

        geometry.tables[table] = (struct xl_extent){next_set, groups * XL_GROUP_SETS};
        next_set += groups * XL_GROUP_SETS;
    }
    geometry_fit_keys(&geometry, MIN_KEY_ENTRIES);
    return geometry;
}

static uint32_t counter_entries(uint32_t sources)
{
    const uint64_t budget = (uint64_t)MAX_COUNTER_BYTES * howmany(sources, DEFAULT_SOURCES);
    const uint64_t affordable = budget / (possible_cpus() * sizeof(struct xl_source_counters));

    return MAX(MIN(sources / 4, affordable), MIN_COUNTERS);
}

uint32_t map_entries(const struct xl_geometry *geometry, enum map map)
{
    const struct xl_extent *tables = geometry->tables;
    uint32_t sets = tables[XL_TABLE_REQUESTS].first_set;

    if (map >= MAP_REQUEST_TAGS) {
        sets = tables[XL_TABLE_REQUESTS].sets + tables[XL_TABLE_API_KEYS].sets;
        if (map == MAP_REQUEST_NUMBERS)
            return sets;
        /* One more chunk is made ahead of need. */
        if (map == MAP_REQUEST_LEDGER)
            return howmany(sets * XL_SET_SLOTS, CHUNK_ENTRIES) + 1;
        map -= MAP_TO_REQUESTS;
    }
    switch (map) {
    case MAP_FILTER:
        return geometry->filter_lines;
    case MAP_FLOWS:
        return XL_FLOW_ORIGINS * geometry->flow_buckets;
    case MAP_FLOW_HINTS:
        return howmany(XL_FLOW_ORIGINS * geometry->flow_buckets, XL_HINTED_BUCKETS);
    case MAP_REGULAR_HINTS:
        return howmany(geometry->regular_buckets, XL_HINTED_BUCKETS);
    case MAP_SENIORITY:
    case MAP_PROOFS:
    case MAP_TICKETS:
    case MAP_CUSTOMERS:
        return geometry->regular_buckets;
    case MAP_SOURCES:
        return counter_entries(geometry->sources);
    case MAP_CACHE:
        return geometry->cache_lines * possible_cpus();
    case MAP_LOCKS:
        return XL_TOTAL_SLOTS + sets / XL_GROUP_SETS;
    case MAP_TAGS:
    case MAP_PRIORITIES:
    case MAP_UNSENT:
        return sets;
    case MAP_LEDGER:
        return sets * XL_SET_SLOTS;
    default:
        return 0;
    }
}

struct bpf_map_info map_info(int fd)
{
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info);

    bpf_obj_get_info_by_fd(fd, &info, &size);
    return info;
}

/* Worked out here, because kernels before 6.4 report neither per-CPU values nor overheads. */
uint64_t map_memory(int fd, size_t elements)
{
    const struct bpf_map_info info = map_info(fd);
    uint64_t buckets = 1;

    while (buckets < info.max_entries)
        buckets *= 2;

    const uint64_t value = roundup(info.value_size, 8ULL);
    const uint64_t per_cpu = sizeof(void *) + value * possible_cpus();
    const uint64_t element = HASH_ELEMENT_SIZE + roundup(info.key_size, 8ULL);

    switch (info.type) {
    case BPF_MAP_TYPE_PERCPU_ARRAY:
        return info.max_entries * per_cpu;
    case BPF_MAP_TYPE_LRU_PERCPU_HASH:
        return buckets * HASH_BUCKET_SIZE + info.max_entries * (element + per_cpu);
    case BPF_MAP_TYPE_HASH_OF_MAPS:
        return buckets * HASH_BUCKET_SIZE + info.max_entries * (element + value);
    case BPF_MAP_TYPE_HASH:
        return buckets * HASH_BUCKET_SIZE + elements * (element + value);
    default:
        return info.max_entries * value;
    }
}

/* A batch must hold a whole bucket. */
enum {
    BATCH = 1024
};

enum result dump_map(int fd, size_t key_size, size_t value_size, dump_visitor visit, void *state)
{
    AUTO_FREE char *keys = allocate(BATCH, key_size);
    AUTO_FREE char *values = allocate(BATCH, value_size);
    uint32_t position = 0;

    for (int error = 0; error != -ENOENT;) {
        uint32_t count = BATCH;

        error = bpf_map_lookup_batch(fd, &position, &position, keys, values, &count, NULL);
        if (error && error != -ENOENT)
            return FAIL("cannot read a map: %m");
        for (size_t i = 0; i < count; i++)
            visit(keys + i * key_size, values + i * value_size, state);
    }
    return RESULT_OK;
}

bool dump_is_long(int fd, size_t key_size, size_t value_size)
{
    AUTO_FREE char *keys = allocate(BATCH, key_size);
    AUTO_FREE char *values = allocate(BATCH, value_size);
    uint32_t position, count = BATCH;

    return bpf_map_lookup_batch(fd, NULL, &position, keys, values, &count, NULL) != -ENOENT;
}

#include "kernel/load/request_maps.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "util/memory.h"
#include "xdplimit/priority.h"

#define CHUNK_SIZE (CHUNK_ENTRIES * sizeof(struct xl_entry))

/* Far more than the writers that run at one time can take. */
enum {
    SPARE_ENTRIES = 1024,
    RETRY_CALLS =
        256, /* a try that fails takes milliseconds, so only one call in so many makes one */
};

static const uint32_t value_sizes[MAPS] = {
    [MAP_REQUESTS] = sizeof(struct request_state),
    [MAP_REQUEST_TAGS] = sizeof(union xl_tags),
    [MAP_REQUEST_PRIORITIES] = sizeof(struct xl_priorities),
    [MAP_REQUEST_UNSENT] = sizeof(struct xl_unsent),
    [MAP_REQUEST_NUMBERS] = XL_SET_SLOTS * sizeof(uint32_t),
};

static int create_array(const char *name, uint32_t value_size, uint32_t count, uint32_t flags)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | flags);

    return bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), value_size, count, &options);
}

static int create_chunk(uint32_t entries)
{
    return create_array("xdplimit_chunk", sizeof(struct xl_entry), entries, BPF_F_INNER_MAP);
}

/* A hash, as only that lets the first of two processes add a chunk and refuses the second. */
static int create_map_of_chunks(uint32_t count)
{
    AUTO_CLOSE const int model = create_chunk(1);
    LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = model);

    return model < 0
               ? model
               : bpf_map_create(BPF_MAP_TYPE_HASH_OF_MAPS, map_object_name(MAP_REQUEST_LEDGER),
                                sizeof(uint32_t), sizeof(uint32_t), count, &options);
}

enum result request_maps_create(const struct xl_geometry *geometry, struct map_range range,
                                int maps[MAPS])
{
    for (enum map map = 0; map < MAPS; map++) {
        if (!map_is_for_requests(map) || map < range.first || map >= range.end)
            continue;

        const uint32_t count = map_entries(geometry, map) ?: 1;
        const int fd = map == MAP_REQUEST_LEDGER
                           ? create_map_of_chunks(count)
                           : create_array(map_object_name(map), value_sizes[map], count, 0);

        if (fd < 0)
            return FAIL("the kernel has no room for the tables for requests: %m; free memory, or "
                        "give fewer --sources");
        maps[map] = fd;
    }
    return RESULT_OK;
}

static struct xl_entry *map_chunk(const struct limiter *limiter, uint32_t chunk)
{
    CLEANUP(mapping_close) struct mapping mapping = {0};
    struct xl_entry *first = NULL;
    uint32_t id;

    if (bpf_map_lookup_elem(limiter->maps[MAP_REQUEST_LEDGER], &chunk, &id))
        return NULL;

    AUTO_CLOSE const int fd = bpf_map_get_fd_by_id(id);

    if (fd < 0 || mapping_open(fd, &mapping) != RESULT_OK)
        return NULL;
    if (!__atomic_compare_exchange_n(&limiter->chunks[chunk], &first, mapping.bytes, false,
                                     __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return first;
    mapping.bytes = NULL;
    return limiter->chunks[chunk];
}

struct xl_entry *chunks_entry(const struct limiter *limiter, uint32_t number)
{
    const uint32_t chunk = number / CHUNK_ENTRIES;

    if (chunk >= limiter->chunk_count)
        return NULL;

    struct xl_entry *entries =
        __atomic_load_n(&limiter->chunks[chunk], __ATOMIC_ACQUIRE) ?: map_chunk(limiter, chunk);

    return entries ? entries + number % CHUNK_ENTRIES : NULL;
}

/* It is no error if another process adds it first. */
static bool provide_chunk(const struct limiter *limiter, uint32_t chunk)
{
    if (chunks_entry(limiter, chunk * CHUNK_ENTRIES))
        return true;

    AUTO_CLOSE const int fd = create_chunk(CHUNK_ENTRIES);

    return fd >= 0 &&
           (!bpf_map_update_elem(limiter->maps[MAP_REQUEST_LEDGER], &chunk, &fd, BPF_NOEXIST) ||
            errno == EEXIST) &&
           chunks_entry(limiter, chunk * CHUNK_ENTRIES);
}

void chunks_provide(const struct limiter *limiter)
{
    static _Thread_local uint64_t lacking_calls;
    const uint64_t given = __atomic_load_n(&limiter->control->request_entries, __ATOMIC_RELAXED);
    const uint32_t last = (given + SPARE_ENTRIES) / CHUNK_ENTRIES;
    uint32_t chunk = 0;

    if (last >= limiter->chunk_count || __atomic_load_n(&limiter->chunks[last], __ATOMIC_RELAXED))
        return;
    if (lacking_calls && lacking_calls++ % RETRY_CALLS)
        return;
    while (chunk <= last && provide_chunk(limiter, chunk))
        chunk++;
    if (chunk <= last && !lacking_calls)
        warning(
            "the kernel has no room for more clients of the API: %m; new ones may go uncounted");
    lacking_calls = chunk <= last;
}

uint64_t chunks_memory(const struct limiter *limiter)
{
    uint32_t chunk = 0, id;

    while (chunk < limiter->chunk_count &&
           !bpf_map_lookup_elem(limiter->maps[MAP_REQUEST_LEDGER], &chunk, &id))
        chunk++;
    return chunk * CHUNK_SIZE;
}

void chunks_open(struct limiter *limiter)
{
    limiter->chunk_count = map_info(limiter->maps[MAP_REQUEST_LEDGER]).max_entries;
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers. */
    limiter->chunks = allocate(limiter->chunk_count, sizeof(*limiter->chunks));
}

void chunks_close(struct limiter *limiter)
{
    for (uint32_t chunk = 0; chunk < limiter->chunk_count; chunk++)
        mapping_close(&(struct mapping){limiter->chunks[chunk], CHUNK_SIZE});
    free(limiter->chunks);
    limiter->chunks = NULL;
    limiter->chunk_count = 0;
}

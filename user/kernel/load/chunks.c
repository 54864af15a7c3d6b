#include "kernel/load/chunks.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "util/memory.h"

#define CHUNK_SIZE (XL_CHUNK_ENTRIES * sizeof(struct xl_entry))

enum result chunk_add(int ledger, uint32_t chunk)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);
    AUTO_CLOSE const int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, "xdplimit_chunk", sizeof(uint32_t),
                                             sizeof(struct xl_entry), XL_CHUNK_ENTRIES, &options);

    if (fd < 0 || (bpf_map_update_elem(ledger, &chunk, &fd, BPF_NOEXIST) && errno != EEXIST))
        return FAIL("the kernel has no room for more clients of the API: %m");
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
    const uint32_t chunk = number / XL_CHUNK_ENTRIES;

    if (chunk >= limiter->chunk_count)
        return NULL;

    struct xl_entry *entries =
        __atomic_load_n(&limiter->chunks[chunk], __ATOMIC_ACQUIRE) ?: map_chunk(limiter, chunk);

    return entries ? entries + number % XL_CHUNK_ENTRIES : NULL;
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

#include "kernel/state/dump.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "util/memory.h"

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

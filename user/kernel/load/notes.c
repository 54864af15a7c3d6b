#include "kernel/load/notes.h"

#include <bpf/bpf.h>
#include <string.h>

#include "util/memory.h"

#define DRAFT_PIN "draft_note"

static const uint32_t only_key = 0;

enum result note_read(const struct limiter *limiter, const char *name, struct note *note)
{
    AUTO_CLOSE int fd = -1;

    *note = (struct note){0};
    if (limiter->pinned)
        TRY(pins_find(&limiter->pins, name, &fd));
    note->size = map_info(fd).value_size;
    note->bytes = allocate(note->size + 1, 1);
    if (fd >= 0 && bpf_map_lookup_elem(fd, &only_key, note->bytes))
        return FAIL("cannot read %s/%s: %m", limiter->pins.path, name);
    return RESULT_OK;
}

void note_free(struct note *note)
{
    free(note->bytes);
    *note = (struct note){0};
}

enum result note_write(const struct limiter *limiter, const char *name, const void *bytes,
                       size_t size)
{
    CLEANUP(note_free) struct note old = {0};

    TRY(note_read(limiter, name, &old));
    if (!size)
        return old.size ? pins_remove(&limiter->pins, name) : RESULT_OK;
    if (size == old.size && !memcmp(bytes, old.bytes, size))
        return RESULT_OK;

    AUTO_CLOSE const int fd =
        bpf_map_create(BPF_MAP_TYPE_ARRAY, "xdplimit_note", sizeof(only_key), size, 1, NULL);

    if (fd < 0 || bpf_map_update_elem(fd, &only_key, bytes, BPF_ANY))
        return FAIL("cannot write %s/%s: %m", limiter->pins.path, name);
    TRY(pins_remove(&limiter->pins, DRAFT_PIN));
    TRY(pins_add(&limiter->pins, DRAFT_PIN, fd));
    return pins_rename(&limiter->pins, DRAFT_PIN, name);
}

#include "kernel/attachments.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include <sodium.h>
#include <string.h>
#include <xdp/libxdp.h>

#include "kernel/object.h"
#include "util/memory.h"

#define PROGRAM_NAME_PREFIX "xdplimit_"
#define DISPATCHER_NAME     "xdp_dispatcher"

enum {
    MAX_PROGRAM_MAPS = 64
};

struct search {
    const struct limiter *limiter;
    uint32_t ifindex;
    bool same_bpffs;
    struct attachments found;
};

uint32_t tc_handle(const struct pins *pins)
{
    uint8_t digest[crypto_hash_sha256_BYTES];

    crypto_hash_sha256(digest, (const uint8_t *)pins->path, strlen(pins->path));
    return 0x78000000U | digest[0] << 16 | digest[1] << 8 | digest[2];
}

uint32_t xdp_mode_flags(enum attach_mode mode)
{
    return mode == MODE_NATIVE ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
}

static bool read_identity(uint32_t id, struct xl_identity *identity)
{
    AUTO_CLOSE const int fd = bpf_map_get_fd_by_id(id);
    const struct bpf_map_info info = map_info(fd);
    const uint32_t key = 0;

    if (strcmp(info.name, SETUP_MAP_NAME) != 0 || info.value_size < sizeof(*identity))
        return false;

    AUTO_FREE struct xl_identity *value = allocate(1, info.value_size);

    if (bpf_map_lookup_elem(fd, &key, value) || value->magic != XL_MAGIC)
        return false;
    *identity = *value;
    return true;
}

/* Adds the program if it is the limiter's. Returns whether it is a dispatcher. */
static bool consider(struct search *search, struct attachment attachment)
{
    const struct pins *pins = &search->limiter->pins;
    AUTO_CLOSE const int fd = bpf_prog_get_fd_by_id(attachment.program_id);
    uint32_t maps[MAX_PROGRAM_MAPS];
    struct bpf_prog_info info = {.nr_map_ids = MAX_PROGRAM_MAPS, .map_ids = (uintptr_t)maps};
    uint32_t size = sizeof(info);
    struct xl_identity identity = {0};

    if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size))
        return false;
    if (strncmp(info.name, PROGRAM_NAME_PREFIX, strlen(PROGRAM_NAME_PREFIX)) != 0)
        return strcmp(info.name, DISPATCHER_NAME) == 0;

    const uint32_t control = map_id(search->limiter->maps[MAP_CONTROL]);

    for (size_t i = 0; i < info.nr_map_ids && i < MAX_PROGRAM_MAPS; i++) {
        attachment.current |= maps[i] == control;
        read_identity(maps[i], &identity);
    }
    attachment.instance = identity.instance;
    attachment.link = identity.link;
    memcpy(attachment.tag, info.tag, sizeof(attachment.tag));
    if (attachment.current || (strncmp(identity.pin_path, pins->path, sizeof(pins->path)) == 0 &&
                               (!search->same_bpffs || identity.pin_device == pins->device)))
        APPEND(search->found.items, search->found.count, attachment);
    return false;
}

static void search_xdp(struct search *search, enum attach_mode mode)
{
    struct attachment attachment = {.mode = mode};

    if (bpf_xdp_query_id((int)search->ifindex, (int)xdp_mode_flags(mode), &attachment.program_id) ||
        !attachment.program_id || !consider(search, attachment))
        return;

    struct xdp_multiprog *dispatcher = xdp_multiprog__get_from_ifindex((int)search->ifindex);

    if (libxdp_get_error(dispatcher))
        return;
    attachment.dispatched = true;
    for (struct xdp_program *member = NULL;
         (member = xdp_multiprog__next_prog(member, dispatcher));) {
        attachment.program_id = xdp_program__id(member);
        consider(search, attachment);
    }
    xdp_multiprog__close(dispatcher);
}

static void search_tc(struct search *search)
{
    LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)search->ifindex, .attach_point = BPF_TC_INGRESS);
    const uint32_t handle = tc_handle(&search->limiter->pins);

    /* libbpf would report each priority at which there is nothing. */
    const libbpf_print_fn_t print = libbpf_set_print(NULL);

    for (uint32_t priority = 1; priority <= TC_PRIORITIES; priority++) {
        LIBBPF_OPTS(bpf_tc_opts, filter, .handle = handle, .priority = priority);

        if (bpf_tc_query(&hook, &filter) == 0)
            consider(search, (struct attachment){.mode = MODE_TC,
                                                 .program_id = filter.prog_id,
                                                 .priority = priority});
    }
    libbpf_set_print(print);
}

struct attachments attachments_find(const struct limiter *limiter, uint32_t ifindex,
                                    bool same_bpffs)
{
    struct search search = {limiter, ifindex, same_bpffs, {0}};

    search_xdp(&search, MODE_NATIVE);
    search_xdp(&search, MODE_GENERIC);
    search_tc(&search);
    return search.found;
}

void attachments_free(struct attachments *attachments)
{
    free(attachments->items);
    *attachments = (struct attachments){0};
}

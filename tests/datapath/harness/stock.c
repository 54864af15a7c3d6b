#include "stock.h"

#include <bpf/bpf.h>
#include <criterion/hooks.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <zlib.h>

#include "kernel/load/object.h"
#include "lab/command.h"
#include "rig.h"

#define FOLDER_VARIABLE "DATAPATH_STOCK"

/* What this process has taken: a folder of pins, which it keeps locked. */
static struct {
    const struct limiter *limiter;
    const char *folder;
    int lock;
} taken;

/* A bpffs that is mounted nowhere, so that it goes with the runner. Without root there is none. */
ReportHook(PRE_ALL)(struct criterion_test_set *tests __attribute__((unused)))
{
    AUTO_CLOSE const int context = fsopen("bpf", FSOPEN_CLOEXEC);

    if (context >= 0 && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        setenv(FOLDER_VARIABLE,
               text("/proc/%d/fd/%d", getpid(), fsmount(context, FSMOUNT_CLOEXEC, 0)), true);
}

static void lock_free_folder(const char *stock)
{
    for (unsigned number = 0;; number++) {
        taken.folder = text("%s/%u", stock, number);
        MUST(mkdir(taken.folder, 0700) == 0 || errno == EEXIST);
        MUST((taken.lock = open(taken.folder, O_RDONLY | O_CLOEXEC)) >= 0);
        if (flock(taken.lock, LOCK_EX | LOCK_NB) == 0)
            return;
        close(taken.lock);
    }
}

static const char *pin_of(enum map map)
{
    return text("%s/%s", taken.folder, map_pin_name(map));
}

static void zero_array(int fd, const struct bpf_map_info *info, size_t cpus)
{
    uint32_t count = info->max_entries;
    AUTO_FREE uint32_t *keys = allocate(count, sizeof(*keys));
    AUTO_FREE void *zeros = allocate(count * cpus, roundup(info->value_size, 8));

    for (uint32_t i = 0; i < count; i++)
        keys[i] = i;
    MUST(bpf_map_update_batch(fd, keys, zeros, &count, NULL) == 0);
}

/* From each key to the next, since a search for the first one walks all the empty buckets. */
static void empty_hash(int fd, const struct bpf_map_info *info)
{
    AUTO_FREE void *key = allocate(1, info->key_size);
    AUTO_FREE void *next = allocate(1, info->key_size);

    for (bool has_next = bpf_map_get_next_key(fd, NULL, next) == 0; has_next;) {
        memcpy(key, next, info->key_size);
        has_next = bpf_map_get_next_key(fd, key, next) == 0;
        MUST(bpf_map_delete_elem(fd, key) == 0);
    }
}

static void empty_map(int fd)
{
    const struct bpf_map_info info = map_info(fd);
    AUTO_FREE void *scratch = allocate(1, info.value_size);

    switch (info.type) {
    case BPF_MAP_TYPE_ARRAY:
        zero_array(fd, &info, 1);
        break;
    case BPF_MAP_TYPE_PERCPU_ARRAY:
        zero_array(fd, &info, possible_cpus());
        break;
    case BPF_MAP_TYPE_ARRAY_OF_MAPS:
        for (uint32_t i = 0; i < info.max_entries; i++)
            MUST(bpf_map_lookup_elem(fd, &i, scratch) != 0 || bpf_map_delete_elem(fd, &i) == 0);
        break;
    case BPF_MAP_TYPE_HASH:
    case BPF_MAP_TYPE_LRU_PERCPU_HASH:
        empty_hash(fd, &info);
        break;
    case BPF_MAP_TYPE_STACK:
        while (bpf_map_lookup_and_delete_elem(fd, NULL, scratch) == 0)
            ;
        break;
    default:
        cr_assert_fail("the stock cannot empty a map of the type of '%s'", info.name);
    }
}

/* Puts the kept map in the place of a new one, with the new one's content. */
static void swap_map(struct limiter *limiter, enum map map)
{
    const int kept = bpf_obj_get(pin_of(map));
    struct mapping *new = &limiter->mapped[map], mapping;

    MUST(kept >= 0);
    close(limiter->maps[map]);
    limiter->maps[map] = kept;
    if (!new->bytes) {
        empty_map(kept);
        return;
    }
    ASSERT_OK(mapping_open(kept, &mapping));
    /* The programs have the seed built in. */
    if (map == MAP_CONTROL) {
        limiter->control->geometry.seed = ((struct xl_control *)mapping.bytes)->geometry.seed;
        limiter->control = mapping.bytes;
    }
    memcpy(mapping.bytes, new->bytes, new->size);
    mapping_close(new);
    *new = mapping;
}

struct limiter *stock_take(void)
{
    const char *stock = getenv(FOLDER_VARIABLE);
    struct limiter *limiter;

    ASSERT_OK(limiter_create_private(STOCK_SOURCES, &limiter));
    if (!stock || taken.limiter)
        return limiter;
    lock_free_folder(stock);
    taken.limiter = limiter;

    /* That map is pinned last. */
    const bool is_filled = access(pin_of(MAP_CONTROL), F_OK) == 0;

    for (enum map map = 0; map < MAPS; map++) {
        if (map_is_for_requests(map))
            continue;
        if (is_filled)
            swap_map(limiter, map);
        else
            MUST(bpf_obj_pin(limiter->maps[map], pin_of(map)) == 0);
    }
    return limiter;
}

void stock_close(struct limiter **limiter)
{
    if (*limiter == taken.limiter) {
        taken.limiter = NULL;
        close(taken.lock);
    }
    limiter_close(limiter);
}

/* A program has one map of its own, in which it keeps what it knows of the last tick. */
static void empty_own_map(int program)
{
    uint32_t ids[2 * MAPS];
    struct bpf_prog_info info = {.nr_map_ids = ARRAY_SIZE(ids), .map_ids = (uintptr_t)ids};
    uint32_t size = sizeof(info);

    MUST(bpf_obj_get_info_by_fd(program, &info, &size) == 0);
    for (uint32_t i = 0; i < info.nr_map_ids; i++) {
        AUTO_CLOSE const int fd = bpf_map_get_fd_by_id(ids[i]);

        if (strcmp(map_info(fd).name, "xdplimit_packet") == 0)
            empty_map(fd);
    }
}

/* The linker's --wrap routes each load through here. A program is kept under its constants. */
__typeof__(program_load) __real_program_load, __wrap_program_load;

enum result __wrap_program_load(const struct limiter *limiter, enum program program,
                                struct xl_setup setup, int *fd)
{
    if (limiter != taken.limiter)
        return __real_program_load(limiter, program, setup, fd);
    setup.geometry = limiter->control->geometry;

    const char *pin = text("%s/%s-%lx", taken.folder, program_name(program),
                           crc32(0, (const Bytef *)&setup, sizeof(setup)));

    if ((*fd = bpf_obj_get(pin)) >= 0) {
        empty_own_map(*fd);
        return RESULT_OK;
    }
    TRY(__real_program_load(limiter, program, setup, fd));
    MUST(bpf_obj_pin(*fd, pin) == 0);
    return RESULT_OK;
}

#include "kernel/load/limiter.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>

#include "kernel/load/clock.h"
#include "kernel/load/programs.h"
#include "kernel/load/request_maps.h"
#include "policy/text/path.h"
#include "util/memory.h"
#include "util/text.h"

uint32_t map_id(int fd)
{
    return map_info(fd).id;
}

enum result mapping_open(int fd, struct mapping *mapping)
{
    const struct bpf_map_info info = map_info(fd);
    const size_t size = (size_t)info.value_size * info.max_entries;
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (bytes == MAP_FAILED)
        return FAIL("cannot map '%s' into memory: %m", info.name);
    *mapping = (struct mapping){bytes, size};
    return RESULT_OK;
}

enum result mapping_allocate(struct mapping *mapping, size_t size)
{
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (bytes == MAP_FAILED)
        return FAIL("no memory to convert the limiter's state: %m");
    mapping_close(mapping);
    *mapping = (struct mapping){bytes, size};
    return RESULT_OK;
}

void mapping_close(struct mapping *mapping)
{
    if (mapping->bytes)
        munmap(mapping->bytes, mapping->size);
    *mapping = (struct mapping){0};
}

struct limiter *limiter_new(void)
{
    struct limiter *limiter = allocate(1, sizeof(*limiter));

    limiter->pins.folder = limiter->predecessor = -1;
    for (enum map map = 0; map < MAPS; map++)
        limiter->maps[map] = -1;
    return limiter;
}

static void close_maps(struct limiter *limiter, struct map_range range)
{
    chunks_close(limiter);
    for (enum map map = range.first; map < range.end; map++) {
        mapping_close(&limiter->mapped[map]);
        close_descriptor(&limiter->maps[map]);
        limiter->maps[map] = -1;
    }
}

void limiter_close_maps(struct limiter *limiter)
{
    programs_close(limiter);
    close_maps(limiter, (struct map_range){0, MAPS});
    limiter->control = NULL;
    limiter->pinned = false;
}

void limiter_close(struct limiter **limiter)
{
    if (!*limiter)
        return;
    limiter_close_maps(*limiter);
    close_descriptor(&(*limiter)->predecessor);
    pins_close(&(*limiter)->pins);
    free(*limiter);
    *limiter = NULL;
}

static enum result map_all(struct limiter *limiter, struct map_range range)
{
    for (enum map map = range.first; map < range.end; map++)
        if (map != MAP_FILTER && !limiter->mapped[map].bytes &&
            (map_info(limiter->maps[map]).map_flags & BPF_F_MMAPABLE))
            TRY(mapping_open(limiter->maps[map], &limiter->mapped[map]));
    return RESULT_OK;
}

enum result limiter_damaged(const struct limiter *limiter, enum map map, const char *fault)
{
    return FAIL("the limiter's state is damaged: %s/%s is %s; run 'xdplimit unload', then attach "
                "again",
                limiter->pins.path, map_pin_name(map), fault);
}

/* A staged map is renamed at some time, so its two names are tried in this order. */
static enum result find_map(struct limiter *limiter, enum map map)
{
    AUTO_FREE char *staged = map_staged_pin_name(map);

    if (limiter->maps[map] < 0 && limiter->control->is_staged && map >= FIRST_REPLACED_MAP)
        TRY(pins_find(&limiter->pins, staged, &limiter->maps[map]));
    if (limiter->maps[map] < 0 && (map < FIRST_REPLACED_MAP || !limiter->control->is_staged ||
                                   !pins_exist(&limiter->pins, PREDECESSOR_PIN)))
        TRY(pins_find(&limiter->pins, map_pin_name(map), &limiter->maps[map]));
    return RESULT_OK;
}

static enum result open_maps(struct limiter *limiter, struct map_range range)
{
    for (enum map map = range.first; map < range.end; map++) {
        if (!format_has_map(limiter->control->format_version, map))
            continue;
        TRY(find_map(limiter, map));
        if (limiter->maps[map] < 0)
            return limiter_damaged(limiter, map, "missing");

        /* Nothing relies on the size of `sources`, and format 2 made `flows` a half longer. */
        const struct bpf_map_info info = map_info(limiter->maps[map]);
        const uint32_t entries = map_entries(&limiter->control->geometry, map);

        if (strncmp(info.name, map_object_name(map), sizeof(info.name) - 1) != 0 ||
            (entries && map != MAP_SOURCES && info.max_entries != entries &&
             (map != MAP_FLOWS || info.max_entries < entries)))
            return limiter_damaged(limiter, map, "another map");
    }
    return map_all(limiter, range);
}

enum result limiter_read_format(struct limiter *limiter, uint32_t *format)
{
    struct mapping *mapping = &limiter->mapped[MAP_CONTROL];

    if (!(map_info(limiter->maps[MAP_CONTROL]).map_flags & BPF_F_MMAPABLE))
        return limiter_damaged(limiter, MAP_CONTROL, "another map");
    if (!mapping->bytes)
        TRY(mapping_open(limiter->maps[MAP_CONTROL], mapping));
    *format = *(const uint32_t *)mapping->bytes;
    if (!*format || *format > XL_FORMAT_VERSION)
        return FAIL(
            "the state in %s has format %u, and this xdplimit reads formats up to %d; use "
            "the release that made it or a later one, or start afresh with 'xdplimit unload'",
            limiter->pins.path, *format, XL_FORMAT_VERSION);
    return RESULT_OK;
}

enum result limiter_open_maps(struct limiter *limiter)
{
    uint32_t format;

    TRY(limiter_read_format(limiter, &format));
    if (limiter->mapped[MAP_CONTROL].size != sizeof(*limiter->control))
        return limiter_damaged(limiter, MAP_CONTROL, "another map");
    limiter->pinned = true;
    limiter->control = limiter->mapped[MAP_CONTROL].bytes;
    __atomic_store_n(&limiter->control->clock.word, clock_reference().word, __ATOMIC_RELAXED);
    TRY(open_maps(limiter, PACKET_MAPS));
    return limiter_find_request_maps(limiter);
}

bool limiter_is_pinned_one(const struct limiter *limiter)
{
    AUTO_CLOSE int pinned = -1;

    /* A daemon that is out of descriptors must not let go of the limiter that it has. */
    if (pins_find(&limiter->pins, map_pin_name(MAP_CONTROL), &pinned) != RESULT_OK)
        return true;
    return pinned >= 0 && map_id(pinned) == map_id(limiter->maps[MAP_CONTROL]);
}

bool limiter_lock_if_abandoned(const struct limiter *limiter)
{
    if (!limiter->control || !limiter->control->is_staged || limiter->pins.locked ||
        !pins_try_lock(&limiter->pins))
        return false;
    if (limiter->control->is_staged && limiter_is_pinned_one(limiter))
        return true;
    pins_unlock(&limiter->pins);
    return false;
}

enum result limiter_missing(const struct limiter *limiter)
{
    return FAIL("no limiter is loaded in %s; start one with 'xdplimit attach IFACE' or 'xdplimit "
                "apply FILE'",
                limiter->pins.path);
}

enum result limiter_create_maps(struct limiter *limiter, const struct xl_geometry *geometry,
                                struct map_range range)
{
    if (range.first < PACKET_MAPS.end)
        TRY(object_create_maps(geometry, range, limiter->maps));
    TRY(request_maps_create(geometry, range, limiter->maps));
    TRY(map_all(limiter, (struct map_range){0, range.end}));
    if (limiter->control)
        return RESULT_OK;
    limiter->control = limiter->mapped[MAP_CONTROL].bytes;
    limiter->control->format_version = XL_FORMAT_VERSION;
    limiter->control->geometry = *geometry;
    limiter->control->clock = clock_reference();
    arc4random_buf(limiter->control->secret, sizeof(limiter->control->secret));
    return RESULT_OK;
}

enum result limiter_create(struct limiter *limiter, uint32_t sources)
{
    const struct xl_geometry geometry = geometry_new(sources);

    TRY(limiter_create_maps(limiter, &geometry, PACKET_MAPS));
    limiter->control->next_id = XL_FIRST_RULE_ID;
    limiter->control->loaded_utc_ms = clock_utc_ms();
    return RESULT_OK;
}

enum result limiter_create_private(uint32_t sources, struct limiter **limiter)
{
    *limiter = limiter_new();
    (*limiter)->probed = true;
    return limiter_create(*limiter, sources);
}

enum result limiter_pin(struct limiter *limiter)
{
    bool removed = false;

    if (limiter->pinned)
        return RESULT_OK;
    /* What a limiter with no control block has left, such as its holds, is not this one's. */
    TRY(pins_clear(&limiter->pins, &removed));
    TRY(pins_put(&limiter->pins, (struct map_range){0, MAP_CONTROL}, limiter->maps));
    if (limiter_has_request_maps(limiter))
        TRY(pins_put(&limiter->pins, REQUEST_MAPS, limiter->maps));
    TRY(pins_add(&limiter->pins, map_pin_name(MAP_CONTROL), limiter->maps[MAP_CONTROL]));
    limiter->pinned = true;
    return RESULT_OK;
}

bool limiter_is_loaded(const struct limiter *limiter)
{
    return limiter->control;
}

uint32_t limiter_sources(const struct limiter *limiter)
{
    return limiter->control->geometry.sources;
}

struct xl_seed limiter_seed(const struct limiter *limiter)
{
    return limiter->control->geometry.seed;
}

uint64_t limiter_loaded_utc_ms(const struct limiter *limiter)
{
    return limiter->control->loaded_utc_ms;
}

char *limiter_state_dir(const struct limiter *limiter)
{
    const char *noted = limiter->control->state_dir;

    return *noted ? format_text("%.*s", XL_PIN_PATH_SIZE, noted) : NULL;
}

/* A path that does not fit is noted as none. */
void limiter_note_state_dir(const struct limiter *limiter, const char *state_dir)
{
    AUTO_FREE char *path = NULL;
    const bool fits =
        path_absolute(NULL, state_dir, &path) == RESULT_OK && strlen(path) < XL_PIN_PATH_SIZE;

    strncpy(limiter->control->state_dir, fits ? path : "", XL_PIN_PATH_SIZE - 1);
}

const char *limiter_backup_dir(const struct limiter *limiter)
{
    return limiter->control->backup_dir;
}

void limiter_note_backup_dir(const struct limiter *limiter, const char *path)
{
    text_copy(limiter->control->backup_dir, XL_PIN_PATH_SIZE, path);
}

bool limiter_has_request_maps(const struct limiter *limiter)
{
    return limiter->mapped[MAP_REQUEST_TAGS].bytes;
}

enum result limiter_find_request_maps(struct limiter *limiter)
{
    if (limiter_has_request_maps(limiter) || !limiter->pinned)
        return RESULT_OK;
    TRY(find_map(limiter, MAP_REQUEST_LEDGER));
    if (limiter->maps[MAP_REQUEST_LEDGER] < 0)
        return RESULT_OK;

    const enum result result = open_maps(limiter, REQUEST_MAPS);

    if (result != RESULT_OK)
        close_maps(limiter, REQUEST_MAPS);
    else
        chunks_open(limiter);
    return result;
}

enum result limiter_add_request_maps(struct limiter *limiter)
{
    if (limiter_has_request_maps(limiter))
        return RESULT_OK;
    TRY(limiter_create_maps(limiter, &limiter->control->geometry, REQUEST_MAPS));
    chunks_open(limiter);
    return limiter->pinned ? pins_put(&limiter->pins, REQUEST_MAPS, limiter->maps) : RESULT_OK;
}

bool limiter_try_lock(const struct limiter *limiter)
{
    if (!pins_try_lock(&limiter->pins))
        return false;
    if (!limiter->control->is_staged && limiter_is_pinned_one(limiter))
        return true;
    pins_unlock(&limiter->pins);
    return false;
}

bool limiter_is_current(const struct limiter *limiter)
{
    if (!limiter_lock_if_abandoned(limiter))
        return limiter_is_pinned_one(limiter);
    pins_unlock(&limiter->pins);
    return false;
}

uint64_t limiter_now_ms(const struct limiter *limiter)
{
    return limiter->probed ? limiter->control->probe.now_ms : clock_jiffies_ms();
}

uint64_t limiter_utc_ms(const struct limiter *limiter)
{
    return limiter->probed ? limiter->control->probe.now_ms : clock_utc_ms();
}

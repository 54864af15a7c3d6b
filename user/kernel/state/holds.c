#include "kernel/state/holds.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "kernel/load/maps.h"
#include "util/memory.h"
#include "util/text.h"

#define PIN_NAME "holds"
#define MAP_NAME "xdplimit_holds"

#define CHAINS_PIN_NAME "hold_chains"
#define CHAINS_MAP_NAME "xdplimit_chains"

struct hold_key {
    struct xl_address target;
    uint8_t family;
    uint8_t target_length;
    uint8_t prefix_length;
    uint8_t unused[5];
    char holder[HOLDER_SIZE];
};

_Static_assert(sizeof(struct hold_key) == 104, "holds are stored");

static struct hold_key key_of(const struct hold *hold)
{
    struct hold_key key = {
        .target = hold->target.address,
        .family = hold->target.family,
        .target_length = hold->target.length,
        .prefix_length = hold->prefix.length,
    };

    text_copy(key.holder, sizeof(key.holder), hold->holder);
    return key;
}

struct hold hold_of_owner(struct prefix prefix, struct xl_hand_ban terms)
{
    return (struct hold){.prefix = prefix, .target = prefix, .terms = terms};
}

int hold_compare(const void *a, const void *b)
{
    const struct hold *left = a, *right = b;

    return prefix_order(left->prefix, right->prefix)
               ?: strcmp(left->holder, right->holder) ?: prefix_order(left->target, right->target);
}

void holds_sort(struct holds *holds)
{
    if (holds->count)
        qsort(holds->items, holds->count, sizeof(*holds->items), hold_compare);
}

enum result holder_parse(const char *text, char holder[HOLDER_SIZE])
{
    text_copy_printable(holder, HOLDER_SIZE, text);
    if (!*text || strcmp(holder, text) != 0)
        return BAD_INPUT("'%.100s' cannot name a holder; give 1 to %d bytes of printable text",
                         text, HOLDER_SIZE - 1);
    return RESULT_OK;
}

enum result holds_open(const struct limiter *limiter, int *map)
{
    *map = -1;
    if (limiter->pinned)
        TRY(pins_find(&limiter->pins, PIN_NAME, map));

    const struct bpf_map_info info = map_info(*map);

    if (*map >= 0 &&
        (info.key_size != sizeof(struct hold_key) || info.value_size != sizeof(struct xl_hand_ban)))
        return FAIL("%s/" PIN_NAME " is another map; remove it", limiter->pins.path);
    return RESULT_OK;
}

static int create_map(const char *name, size_t value_size)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);

    return bpf_map_create(BPF_MAP_TYPE_HASH, name, sizeof(struct hold_key), value_size,
                          MAX_HOLD_ENTRIES, &options);
}

static struct hold hold_of(const struct hold_key *key, struct xl_hand_ban terms)
{
    const struct prefix target = {key->target, key->family, key->target_length};
    struct hold hold = {prefix_widen(target, key->prefix_length), target, "", terms};

    memcpy(hold.holder, key->holder, sizeof(hold.holder) - 1);
    return hold;
}

struct visit {
    hold_visitor visit;
    void *state;
};

static void visit_stored(const void *key, const void *value, void *state)
{
    const struct visit *visit = state;
    const struct hold hold = hold_of(key, *(const struct xl_hand_ban *)value);

    visit->visit(&hold, visit->state);
}

enum result holds_visit(int map, hold_visitor visit, void *state)
{
    if (map < 0)
        return RESULT_OK;
    return dump_map(map, sizeof(struct hold_key), sizeof(struct xl_hand_ban), visit_stored,
                    &(struct visit){visit, state});
}

void holds_append(const struct hold *hold, void *holds)
{
    struct holds *all = holds;

    APPEND(all->items, all->count, *hold);
}

enum result holds_read(int map, struct holds *holds)
{
    *holds = (struct holds){0};
    TRY(holds_visit(map, holds_append, holds));
    holds_sort(holds);
    return RESULT_OK;
}

void holds_free(struct holds *holds)
{
    free(holds->items);
    *holds = (struct holds){0};
}

bool hold_find(int map, struct hold *hold)
{
    const struct hold_key key = key_of(hold);

    return map >= 0 && bpf_map_lookup_elem(map, &key, &hold->terms) == 0;
}

static struct hold_key head_of(struct prefix prefix)
{
    return key_of(&(struct hold){.prefix = prefix, .target = prefix});
}

/* Makes `key` lead where `other` does, which may be nowhere. */
static bool lead_like(int chains, const struct hold_key *key, const struct hold_key *other)
{
    struct hold_key next;

    if (bpf_map_lookup_elem(chains, other, &next) == 0)
        return bpf_map_update_elem(chains, key, &next, BPF_ANY) == 0;
    bpf_map_delete_elem(chains, key);
    return true;
}

static bool chain(int chains, const struct hold *hold)
{
    const struct hold_key head = head_of(hold->prefix), key = key_of(hold);

    return !*hold->holder || (lead_like(chains, &key, &head) &&
                              bpf_map_update_elem(chains, &head, &key, BPF_ANY) == 0);
}

/* Also drops the links to holds that are gone. `holds` may be NULL. */
static void walk_chain(const struct hold_maps *maps, struct prefix prefix, struct holds *holds)
{
    struct hold_key key = head_of(prefix), next;

    while (bpf_map_lookup_elem(maps->chains, &key, &next) == 0) {
        struct hold hold = hold_of(&next, (struct xl_hand_ban){0});
        const bool is_there = hold_find(maps->holds, &hold);

        if (is_there && holds)
            holds_append(&hold, holds);
        if (!is_there && lead_like(maps->chains, &key, &next))
            bpf_map_delete_elem(maps->chains, &next);
        else
            key = next;
    }
}

/* They are pinned only once they are whole. */
static enum result make_chains(const struct limiter *limiter, struct hold_maps *maps)
{
    CLEANUP(holds_free) struct holds all = {0};

    TRY(holds_visit(maps->holds, holds_append, &all));
    maps->chains = create_map(CHAINS_MAP_NAME, sizeof(struct hold_key));

    bool is_whole = maps->chains >= 0;

    for (size_t i = 0; i < all.count && is_whole; i++)
        is_whole = chain(maps->chains, &all.items[i]);
    if (!is_whole)
        return FAIL("cannot make the table of holds: %m");
    return pins_add(&limiter->pins, CHAINS_PIN_NAME, maps->chains);
}

enum result hold_maps_open(const struct limiter *limiter, struct hold_maps *maps)
{
    TRY(holds_open(limiter, &maps->holds));
    if (maps->holds < 0)
        return RESULT_OK;
    TRY(pins_find(&limiter->pins, CHAINS_PIN_NAME, &maps->chains));
    return maps->chains < 0 ? make_chains(limiter, maps) : RESULT_OK;
}

enum result hold_maps_create(const struct limiter *limiter, struct hold_maps *maps)
{
    TRY(hold_chains_discard(limiter));
    maps->holds = create_map(MAP_NAME, sizeof(struct xl_hand_ban));
    if (maps->holds < 0)
        return FAIL("cannot make the table of holds: %m");
    TRY(pins_add(&limiter->pins, PIN_NAME, maps->holds));
    return make_chains(limiter, maps);
}

void hold_maps_close(struct hold_maps *maps)
{
    close_descriptor(&maps->holds);
    close_descriptor(&maps->chains);
}

enum result hold_chains_discard(const struct limiter *limiter)
{
    return limiter->pinned ? pins_remove(&limiter->pins, CHAINS_PIN_NAME) : RESULT_OK;
}

void holds_on(const struct hold_maps *maps, struct prefix prefix, struct holds *holds)
{
    struct hold owner = hold_of_owner(prefix, (struct xl_hand_ban){0});

    *holds = (struct holds){0};
    if (!hold_find(maps->holds, &owner))
        return;
    holds_append(&owner, holds);
    walk_chain(maps, prefix, holds);
    holds_sort(holds);
}

static bool is_first_on_prefix(const struct holds *holds, size_t i)
{
    return !i || prefix_order(holds->items[i - 1].prefix, holds->items[i].prefix);
}

/* A hold is chained before it is stored, and a link that a killed command has left goes first. */
enum result holds_store(const struct hold_maps *maps, const struct holds *holds)
{
    for (size_t i = 0; i < holds->count; i++) {
        const struct hold *hold = &holds->items[i];
        const struct hold_key key = key_of(hold);

        if (is_first_on_prefix(holds, i))
            walk_chain(maps, hold->prefix, NULL);
        if (bpf_map_update_elem(maps->holds, &key, &hold->terms, BPF_EXIST) &&
            (errno != ENOENT || !chain(maps->chains, hold) ||
             bpf_map_update_elem(maps->holds, &key, &hold->terms, BPF_ANY)))
            return FAIL("cannot store a hold: %m");
    }
    return RESULT_OK;
}

void holds_delete(const struct hold_maps *maps, const struct holds *holds)
{
    for (size_t i = 0; i < holds->count; i++) {
        const struct hold_key key = key_of(&holds->items[i]);

        bpf_map_delete_elem(maps->holds, &key);
    }
    for (size_t i = 0; i < holds->count; i++)
        if (is_first_on_prefix(holds, i))
            walk_chain(maps, holds->items[i].prefix, NULL);
}

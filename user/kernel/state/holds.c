#include "kernel/state/holds.h"

#include <bpf/bpf.h>
#include <string.h>

#include "kernel/state/dump.h"
#include "util/memory.h"
#include "util/text.h"

#define PIN_NAME "holds"
#define MAP_NAME "xdplimit_holds"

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

enum result holds_create(const struct limiter *limiter, int *map)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);

    *map = bpf_map_create(BPF_MAP_TYPE_HASH, MAP_NAME, sizeof(struct hold_key),
                          sizeof(struct xl_hand_ban), MAX_HOLD_ENTRIES, &options);
    if (*map < 0)
        return FAIL("cannot make the table of holds: %m");
    return pins_add(&limiter->pins, PIN_NAME, *map);
}

struct visit {
    hold_visitor visit;
    void *state;
};

static void visit_stored(const void *stored_key, const void *value, void *state)
{
    const struct hold_key *key = stored_key;
    const struct prefix target = {key->target, key->family, key->target_length};
    const struct visit *visit = state;
    struct hold hold = {prefix_widen(target, key->prefix_length), target, "",
                        *(const struct xl_hand_ban *)value};

    memcpy(hold.holder, key->holder, sizeof(hold.holder) - 1);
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

enum result holds_store(int map, const struct holds *holds)
{
    for (size_t i = 0; i < holds->count; i++) {
        const struct hold_key key = key_of(&holds->items[i]);

        if (bpf_map_update_elem(map, &key, &holds->items[i].terms, BPF_ANY))
            return FAIL("cannot store a hold: %m");
    }
    return RESULT_OK;
}

void holds_delete(int map, const struct holds *holds)
{
    for (size_t i = 0; i < holds->count; i++) {
        const struct hold_key key = key_of(&holds->items[i]);

        bpf_map_delete_elem(map, &key);
    }
}

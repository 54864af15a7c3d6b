/*
 * The map of holds: bans that each end only with their own holder. No packet reads it, so it is
 * made when first needed. Changes need the lock.
 */
#pragma once

#include "kernel/load/limiter.h"
#include "policy/text/address.h"

enum {
    HOLDER_SIZE = 80,
    MAX_HOLD_ENTRIES = 2 * XL_MAX_HAND_BANS, /* a held prefix has one more for the owner */
};

struct hold {
    struct prefix prefix;
    struct prefix target;     /* as the holder named it: one /64 may be held for many addresses */
    char holder[HOLDER_SIZE]; /* "" for the owner, whose target is the prefix */
    struct xl_hand_ban terms;
};

struct holds {
    struct hold *items;
    size_t count;
};

struct hold hold_of_owner(struct prefix prefix, struct xl_hand_ban terms);

/* By prefix, then by holder and target. The owner comes first. */
int hold_compare(const void *a, const void *b);
void holds_sort(struct holds *holds);

enum result holder_parse(const char *text, char holder[HOLDER_SIZE]);

/* Leaves `map` at -1 if there is none. The functions that read take that for an empty one. */
enum result holds_open(const struct limiter *limiter, int *map);

typedef void (*hold_visitor)(const struct hold *hold, void *state);

/* Both give those that have ended too: in no order, or sorted. */
enum result holds_visit(int map, hold_visitor visit, void *state);
enum result holds_read(int map, struct holds *holds);

/* A visitor whose state is a `struct holds`. */
void holds_append(const struct hold *hold, void *holds);
void holds_free(struct holds *holds);

/* Fills in the terms. */
bool hold_find(int map, struct hold *hold);

/*
 * For the holder of the lock. A second map chains the holds of each prefix to its owner's, so that
 * they are found without reading all the others. It is made from the first whenever it is missing.
 */
struct hold_maps {
    int holds; /* both -1 while there are none */
    int chains;
};

enum result hold_maps_open(const struct limiter *limiter, struct hold_maps *maps);
enum result hold_maps_create(const struct limiter *limiter, struct hold_maps *maps);
void hold_maps_close(struct hold_maps *maps);
enum result hold_chains_discard(const struct limiter *limiter);

/* As holds_read(), for one prefix. */
void holds_on(const struct hold_maps *maps, struct prefix prefix, struct holds *holds);

/* The holds of one prefix must stand together. */
enum result holds_store(const struct hold_maps *maps, const struct holds *holds);
void holds_delete(const struct hold_maps *maps, const struct holds *holds);

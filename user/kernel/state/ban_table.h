/* The map of bans by hand that packets read: one entry for a prefix. Changes need the lock. */
#pragma once

#include "kernel/load/limiter.h"
#include "policy/text/address.h"

struct hand_ban {
    struct prefix prefix;
    struct xl_hand_ban terms;
};

struct hand_bans {
    struct hand_ban *items;
    size_t count;
};

void hand_bans_free(struct hand_bans *bans);

typedef void (*hand_ban_visitor)(const struct hand_ban *ban, void *state);

/* Both give all that the map holds, in no order: bans that have ended too. */
enum result ban_table_visit(const struct limiter *limiter, hand_ban_visitor visit, void *state);
enum result ban_table_read(const struct limiter *limiter, struct hand_bans *bans);

bool ban_table_find(const struct limiter *limiter, struct prefix prefix, struct xl_hand_ban *terms);

/*
 * Frees the places of bans that have ended, then adds or replaces bans on distinct prefixes: all of
 * them, or none if the table would overflow.
 */
enum result ban_table_put(const struct limiter *limiter, const struct hand_bans *bans);

/* The same without reading the table: it frees no place, and stops when there is none. */
enum result ban_table_add(const struct limiter *limiter, const struct hand_bans *bans);

/* Whether reading all of it would slow a command down. */
bool ban_table_is_large(const struct limiter *limiter);

/* False if no ban in force has a prefix of this length. */
bool ban_table_may_have(const struct limiter *limiter, enum xl_family family, unsigned length);

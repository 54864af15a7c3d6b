/* The map of bans made by hand. Changes need the lock. */
#pragma once

#include "kernel/limiter.h"
#include "policy/address.h"

struct hand_ban {
    struct prefix prefix;
    struct xl_hand_ban terms;
};

struct hand_bans {
    struct hand_ban *items;
    size_t count;
};

/* All that the map holds, in no order: bans that have ended too. */
enum result hand_bans_read(const struct limiter *limiter, struct hand_bans *bans);
void hand_bans_free(struct hand_bans *bans);

bool hand_ban_find(const struct limiter *limiter, struct prefix prefix, struct xl_hand_ban *terms);

/* Adds or replaces bans on distinct prefixes: all of them, or none if the table would overflow. */
enum result hand_bans_put(const struct limiter *limiter, const struct hand_bans *bans);

/* Frees the places of bans that have ended, and spares packets the lookups that they cost. */
enum result hand_bans_sweep(const struct limiter *limiter);

/*
 * Bans by hand. A prefix may have the owner's ban, which is also the one shared between servers,
 * and any number of holds. The table that packets read has whichever ends last; while a prefix is
 * held, the owner's terms are kept among the holds, even if they are none. Changes need the lock.
 */
#pragma once

#include "kernel/load/limiter.h"
#include "kernel/state/holds.h"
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

/* These two give what packets read: one entry for a prefix, even if it has ended. */
enum result ban_table_read(const struct limiter *limiter, struct hand_bans *bans);
bool ban_table_find(const struct limiter *limiter, struct prefix prefix, struct xl_hand_ban *terms);

/* The owner's, in no order: bans that have ended too. */
enum result hand_bans_read(const struct limiter *limiter, struct hand_bans *bans);

/* The owner's. */
bool hand_ban_find(const struct limiter *limiter, struct prefix prefix, struct xl_hand_ban *terms);

/* Adds or replaces the owner's bans on distinct prefixes: all, or none if they would overflow. */
enum result hand_bans_put(const struct limiter *limiter, const struct hand_bans *bans);

/* The same for distinct holds, the owner's or a holder's, which it sorts. An end of 0 lets go. */
enum result hand_bans_change(const struct limiter *limiter, struct holds *changes);

/* For changes that let go. Packets are then spared the lookups, unless many bans are left. */
enum result hand_bans_lift(const struct limiter *limiter, struct holds *ended);

/* Both give the holders' and the owner's that are in force, in no order. */
enum result hand_bans_visit(const struct limiter *limiter, hold_visitor visit, void *state);
enum result hand_bans_in_force(const struct limiter *limiter, struct holds *holds);

/* The same with the lock: those on one prefix, or at least those that overlap it. */
enum result hand_bans_visit_on(const struct limiter *limiter, struct prefix prefix,
                               hold_visitor visit, void *state);
enum result hand_bans_visit_near(const struct limiter *limiter, struct prefix prefix,
                                 hold_visitor visit, void *state);

/* Changes whenever they do. */
uint64_t hand_bans_serial(const struct limiter *limiter);

/* Frees the places of bans that have ended, and spares packets the lookups that they cost. */
enum result hand_bans_sweep(const struct limiter *limiter);

/* Keeping a limiter's store up to date. All of this needs the limiter's lock. */
#pragma once

#include "store/mirror.h"

/*
 * Replaces the limiter's own rows, but for what is over within a minute. Quotas are written only
 * `with_quotas`, and only if no daemon does that.
 */
enum result checkpoint_write(const struct limiter *limiter, struct store *store, bool with_quotas,
                             struct backup_counts *counts);

/* Replaces its bans by hand, unless the store has them as they are. */
enum result checkpoint_hand_bans(const struct limiter *limiter, struct store *store, size_t *count);

/*
 * For a command that has changed bans by hand, whose serial was `serial` before. The change holds
 * even if the disk fails, so these only warn. They do nothing for a limiter with no store.
 */
void checkpoint_bans(const struct limiter *limiter, uint64_t serial, const struct holds *bans);

/* `target` is NULL for all of the holder's. */
void checkpoint_release(const struct limiter *limiter, uint64_t serial, const char *holder,
                        const struct prefix *target);

struct pardon {
    const struct prefix *prefix; /* within which bans by hand go, or NULL */
    bool (*is_forgiven)(struct subject subject, const void *state);
    const void *state;
};

/* Drops bans and spending, but no credits, whichever limiter they are of. Returns how many. */
size_t checkpoint_pardon(const struct limiter *limiter, uint64_t serial, struct pardon pardon);

/*
 * What an unloaded limiter has left can still be restored. The second drops it, but for its quotas,
 * and is for a checkpoint that finds no limiter.
 */
enum result checkpoint_mark_unloaded(const char *path, uint64_t limiter_id);
enum result checkpoint_drop_unloaded(const char *path);

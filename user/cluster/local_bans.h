/*
 * Between the book and the kernel. A change made here keeps its mark in the kernel until Redis has
 * it, so it outlives the daemon. Gather before settling, or a change made here would be undone.
 */
#pragma once

#include "cluster/ban_book.h"
#include "cluster/strict.h"
#include "kernel/state/hand_bans.h"

struct local_bans {
    struct ban_book *book;
    struct strict *strict;
    const struct view *view;
    const char *state_dir;
    uint64_t serial; /* of the bans by hand, when they were last gathered */
    uint64_t credits_serial;
    uint64_t credits_view_serial;
};

/* Whether commands have changed anything that is yet to be entered. */
bool local_bans_have_commands(const struct local_bans *local);

/* Enters what commands have changed. Cheap if nothing. */
void local_bans_gather_commands(struct local_bans *local);

/* Enters the bans that rules have made. */
void local_bans_gather_rules(struct local_bans *local);

/* Enters every shared ban in the kernel that the book lacks. */
void local_bans_gather_all(struct local_bans *local);

/* Brings the kernel a bounded step closer to the book. Never waits for the lock. */
void local_bans_settle(struct local_bans *local);

/* The same two for credits. The first is cheap if none was given; local_bans_settle() does the
 * second. */
void local_credits_gather(struct local_bans *local);

static inline bool is_origin_of(const struct shared_ban *ban, struct ban_origin origin)
{
    return ban->origin.start_utc_ms == origin.start_utc_ms && ban->origin.end_ms == origin.end_ms;
}

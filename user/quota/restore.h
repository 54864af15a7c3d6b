/* Putting what the state folder keeps back into a limiter. Doing it twice changes nothing. */
#pragma once

#include "quota/folder.h"
#include "view/view.h"

struct restored {
    struct paths waiting; /* the files that have served, once the rule's journal is stored anew */
    bool met_damage;
};

/*
 * What was spent under a durable rule in an earlier limiter, or before the rule last left. After
 * this, a journal of it that waits for another definition is out of the way of the next.
 */
enum result restore_spending(struct view *view, const struct xl_rule *rule, const char *folder,
                             struct restored *restored);

/* Fails if that has anything left to do. */
enum result check_restored(const struct limiter *limiter, const struct xl_rule *rule,
                           const char *folder);

/* The credits under `rules`, from the usage database: they may be newer than the journals. */
enum result restore_credits(const struct limiter *limiter, const struct xl_policy *compiled,
                            uint64_t rules, const char *state_dir);

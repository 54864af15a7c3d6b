/* One whole change: a policy and the interfaces to attach, all or nothing. */
#pragma once

#include "kernel/links.h"

enum {
    WHY_SIZE = 160
};

/* What becomes of one interface. */
struct move {
    struct device device;
    enum attach_mode wanted;
    bool insists; /* otherwise the mode is `auto`, and any that it already has will do */
    struct attachment staged; /* its mode is MODE_AUTO if the interface stays as it is */
    char why[WHY_SIZE];       /* that `auto` chose as it did, or "" */

    uint32_t link;
    struct xl_link before;
    enum attach_mode left; /* the XDP mode that was given up to make way for the other */
};

struct moves {
    struct move *items;
    size_t count;
};

/* Finds the interface. Naming one again changes its mode, if that `insists`. */
enum result moves_add(struct moves *moves, const char *name, enum attach_mode wanted, bool insists);
void moves_free(struct moves *moves);

/* Whether a move would do anything. It changes nothing itself. */
bool move_is_needed(const struct limiter *limiter, const struct move *move);

/*
 * Needs the lock. Pins a new limiter. `policy` is the whole policy; unless `policy_changed`, the
 * one in force.
 */
enum result change_make(struct limiter *limiter, const struct policy *policy, bool policy_changed,
                        struct moves *moves);

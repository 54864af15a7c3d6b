/*
 * `defend`: watching what gets in and how many connections are open, and renewing automatic rules
 * while they are needed. The search for a rule runs in a process of its own, so that no request
 * waits for it.
 */
#pragma once

#include <sys/types.h>

#include "host/connections.h"
#include "view/view.h"

#define DEFENCE_OPTION "defend"

enum {
    DEFENCE_TERM_MS = 30000
};

/* Starts zeroed. */
struct defender {
    uint64_t next_look_ms;
    unsigned looks_over; /* in a row, at which too much got in */
    pid_t round;         /* the process of the round under way, or 0 */
    struct last_round {
        uint64_t at_ms;
        uint64_t generation;                     /* still in force, if it has changed nothing */
        uint64_t amount;                         /* that was getting in */
        uint64_t connections[CONNECTION_TABLES]; /* the fewest that there have been since */
    } last;
    uint64_t renewed_ms;
    struct watched_rule {
        uint32_t id;
        uint64_t refused;
    } rules[XL_RULE_SLOTS];
};

/* Call it several times a second, with a view that is fresh. */
void defender_look(struct defender *defender, const struct view *view);

/* Waits for a round under way. */
void defender_close(struct defender *defender);

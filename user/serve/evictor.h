/* Closes the sockets of sources that a rule has banned with `all`, in a thread, so that no check
 * waits. */
#pragma once

#include <pthread.h>

#include "view/view.h"

/* Starts zeroed. */
struct evictor {
    pthread_t thread;
    bool is_running;
    uint64_t serial; /* of the bans, when the last round began */
    uint64_t started_ms;
    uint64_t next_ms;
};

void evictor_look(struct evictor *evictor, const struct view *view);
void evictor_close(struct evictor *evictor);

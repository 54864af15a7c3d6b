/* `notify`: running the operator's program when a flood starts, grows, outgrows its rules or ends.
 */
#pragma once

#include <sys/types.h>

#include "view/view.h"
#include "xdplimit/floods.h"

/* Starts zeroed. */
struct notifier {
    pid_t child;            /* the program, while it runs, or 0 */
    struct xl_told telling; /* what has been told once it has ended */
    uint64_t loaded_utc_ms; /* of the limiter whose flood that is */
    uint64_t started_ms;    /* when it last was */
    uint64_t since_utc_ms;  /* floods that ended before this are no news */
    uint64_t runs;          /* that have ended */
    uint64_t failures;
};

/* Call it several times a second, with a view that is fresh. It never waits for the program. */
void notifier_look(struct notifier *notifier, const struct view *view);

/* Kills a program that still runs. The next daemon runs it again. */
void notifier_close(const struct notifier *notifier);

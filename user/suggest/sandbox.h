/* The real program on a private limiter, which is loaded when it is first needed. */
#pragma once

#include "kernel/load/probe.h"

/* Starts zeroed. */
struct sandbox {
    struct limiter *limiter;
    struct probe probe;
    double elapsed_ms; /* on its clock, which the caller moves */
};

/* Moves the clock on by a day, so that nothing spent or learnt is left. */
enum result sandbox_apply(struct sandbox *sandbox, const char *statements);

/* Sets the frame's time. */
enum result sandbox_run(struct sandbox *sandbox, struct probe_frame frame,
                        struct probe_result *result);

void sandbox_close(struct sandbox *sandbox);

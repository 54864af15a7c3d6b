/*
 * Small facts about a limiter that no program reads. Each is a pin of its own, so it outlasts a
 * resize or an upgrade, and goes with `unload`.
 */
#pragma once

#include "kernel/load/limiter.h"

/* A note that was never written is empty. Its bytes are followed by a zero. */
struct note {
    char *bytes;
    size_t size;
};

enum result note_read(const struct limiter *limiter, const char *name, struct note *note);
void note_free(struct note *note);

/* Needs the lock, and a pinned limiter. A reader sees the old note or the new. */
enum result note_write(const struct limiter *limiter, const char *name, const void *bytes,
                       size_t size);

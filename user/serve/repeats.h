/* Recent requests by their ids, for callers that ask about one request more than once. */
#pragma once

#include <sys/queue.h>

#include "serve/check.h"

enum {
    REPEAT_WINDOW_MS = 5000,
    REPEATS_KEPT = 262144, /* past that, the oldest is forgotten early */
};

/* A keyed digest of an id, a client, its key and subject, and a route, a method and a cost. */
struct fingerprint {
    uint64_t word[2];
};

struct repeat {
    LIST_ENTRY(repeat) chain;
    struct fingerprint fingerprint;
    uint64_t end_ms;
    void *pending;       /* the caller's, while there is no reply yet */
    struct reply *reply; /* a duplicate, which the repeat owns */
};

struct repeats;

struct repeats *repeats_new(void);
void repeats_free(struct repeats **repeats);

struct fingerprint fingerprint_of(const struct repeats *repeats, const struct request *request,
                                  const char *id);

/* NULL unless it is pending or yet to end. Good until the next repeats_add(). */
struct repeat *repeats_find(const struct repeats *repeats, struct fingerprint fingerprint,
                            uint64_t now_ms);

/* For what repeats_find() lacks. The caller sets `pending`, or `end_ms` and `reply`. */
struct repeat *repeats_add(struct repeats *repeats, struct fingerprint fingerprint);

/* A limiter's state, open in this process. All of it lives in BPF maps. */
#pragma once

#include "kernel/pins.h"

struct mapping {
    void *bytes;
    size_t size;
};

struct limiter {
    struct pins pins; /* with no path for a private limiter */
    bool pinned;
    bool probed;    /* its time is control->probe.now_ms */
    int maps[MAPS]; /* -1 for those of requests until a rule needs them */
    struct mapping mapped[MAPS];
    struct xl_control *control;
};

/* With nothing open. */
struct limiter *limiter_new(void);

/* Fails if no limiter is loaded. */
enum result limiter_open(const char *pin_dir, enum access access, struct limiter **limiter);

/* Leaves `control` NULL if no limiter is loaded. */
enum result limiter_find(const char *pin_dir, enum access access, struct limiter **limiter);

/* The error for a limiter that is not loaded. */
enum result limiter_missing(const struct limiter *limiter);

/* Gives a limiter that was not found new maps, which last only once they are pinned. */
enum result limiter_create(struct limiter *limiter, uint32_t sources);
enum result limiter_pin(struct limiter *limiter);

/* A limiter that is never pinned, on a clock that the caller sets. */
enum result limiter_create_private(uint32_t sources, struct limiter **limiter);

/* For CLEANUP. */
void limiter_close(struct limiter **limiter);

bool limiter_has_request_maps(const struct limiter *limiter);

/* Makes the maps for requests unless they exist. Needs the lock. */
enum result limiter_add_request_maps(struct limiter *limiter);

/* Opens the maps for requests, if another command has made them meanwhile. */
enum result limiter_find_request_maps(struct limiter *limiter);

/* False once this limiter has been unloaded, even if another is pinned in its place. */
bool limiter_is_current(const struct limiter *limiter);

uint64_t limiter_now_ms(const struct limiter *limiter);
uint64_t limiter_utc_ms(const struct limiter *limiter);

/* The kernel's number for a map, or 0. */
uint32_t map_id(int fd);

/* Maps all of an array that allows it. */
enum result mapping_open(int fd, struct mapping *mapping);
void mapping_close(struct mapping *mapping);

/* A limiter's state, open in this process. All of it lives in BPF maps. */
#pragma once

#include "kernel/load/pins.h"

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
    struct xl_entry **chunks; /* see kernel/load/request_maps.h */
    uint32_t chunk_count;
    struct xl_control *control; /* only for the code under kernel/ */
    int predecessor; /* the control block of a limiter that this one is replacing, or -1 */
    uint64_t judging_since_ms;          /* when this command last put a program on duty */
    struct transfer *transfer;          /* while this command is replacing it */
    struct interface_program *programs; /* that it has loaded: see kernel/load/programs.h */
};

/* There while a replacement is under way: see kernel/change/replace.h. */
#define PREDECESSOR_PIN "previous_control"

/* With nothing open. */
struct limiter *limiter_new(void);

/* Of maps[MAP_CONTROL]. Fails for a format that this release does not know. */
enum result limiter_read_format(struct limiter *limiter, uint32_t *format);

/* Opens the maps that go with maps[MAP_CONTROL]. */
enum result limiter_open_maps(struct limiter *limiter);

/* Makes new maps. Those before the range must be open. */
enum result limiter_create_maps(struct limiter *limiter, const struct xl_geometry *geometry,
                                struct map_range range);

void limiter_close_maps(struct limiter *limiter);

/* The errors for a limiter with a map that is "missing" or "another map", and for none at all. */
enum result limiter_damaged(const struct limiter *limiter, enum map map, const char *fault);
enum result limiter_missing(const struct limiter *limiter);

/* Gives a limiter that was not found new maps, which last only once they are pinned. */
enum result limiter_create(struct limiter *limiter, uint32_t sources);
enum result limiter_pin(struct limiter *limiter);

/* A limiter that is never pinned, on a clock that the caller sets. */
enum result limiter_create_private(uint32_t sources, struct limiter **limiter);

/* For CLEANUP. */
void limiter_close(struct limiter **limiter);

bool limiter_is_loaded(const struct limiter *limiter);

/* Of a limiter that is. Its seed, and the time when it was loaded, outlast a replacement. */
uint32_t limiter_sources(const struct limiter *limiter);
struct xl_seed limiter_seed(const struct limiter *limiter);
uint64_t limiter_loaded_utc_ms(const struct limiter *limiter);

/* The state folder of the last daemon that served it, or NULL. The caller frees it. */
char *limiter_state_dir(const struct limiter *limiter);
void limiter_note_state_dir(const struct limiter *limiter, const char *state_dir);

/* The state folder that `backup` or `restore` last used with no file, or "". */
const char *limiter_backup_dir(const struct limiter *limiter);
void limiter_note_backup_dir(const struct limiter *limiter, const char *path);

bool limiter_has_request_maps(const struct limiter *limiter);

/* Makes the maps for requests unless they exist. Needs the lock. */
enum result limiter_add_request_maps(struct limiter *limiter);

/* Opens the maps for requests, if another command has made them meanwhile. */
enum result limiter_find_request_maps(struct limiter *limiter);

bool limiter_is_pinned_one(const struct limiter *limiter);

/* Returns whether the command that was replacing it has died. If so, the caller has the lock. */
bool limiter_lock_if_abandoned(const struct limiter *limiter);

/* False once it has been unloaded or replaced, or must be found anew to finish a replacement. */
bool limiter_is_current(const struct limiter *limiter);

/* For a reader. Fails if another has the lock, or it is not current. pins_unlock() gives it up. */
bool limiter_try_lock(const struct limiter *limiter);

uint64_t limiter_now_ms(const struct limiter *limiter);
uint64_t limiter_utc_ms(const struct limiter *limiter);

/* An end on a clock that read `then_ms`, on one that reads `now_ms`; 0 if it was past. */
static inline uint64_t end_shifted(uint64_t end_ms, uint64_t then_ms, uint64_t now_ms)
{
    if (end_ms == XL_FOREVER)
        return XL_FOREVER;
    return end_ms > then_ms ? now_ms + (end_ms - then_ms) : 0;
}

/* The kernel's number for a map, or 0. */
uint32_t map_id(int fd);

/* Maps all of an array that allows it. */
enum result mapping_open(int fd, struct mapping *mapping);

/* Zeroed memory in place of a map, for a converted copy of it. */
enum result mapping_allocate(struct mapping *mapping, size_t size);
void mapping_close(struct mapping *mapping);

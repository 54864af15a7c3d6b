/* The folder in which a limiter is pinned, and the lock that lets one command change it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "kernel/load/maps.h"
#include "util/error.h"

/* The file system that keeps a limiter alive when no process runs. */
#define BPFFS_PATH "/sys/fs/bpf"

#define DEFAULT_PIN_DIR BPFFS_PATH "/xdplimit"

enum access {
    ACCESS_READ,   /* takes no lock */
    ACCESS_CHANGE, /* waits for the lock, if the folder exists */
    ACCESS_CREATE, /* makes the folder, and mounts bpffs if need be */
};

struct pins {
    char path[XL_PIN_PATH_SIZE]; /* absolute */
    dev_t device;                /* of its bpffs; 0 if none is mounted */
    int folder;                  /* -1 if there is none */
    bool locked;
};

/*
 * Also checks for privilege. Bans wait for the lock, so its holder must wait for no pipe: read all
 * input first. Output is held back until the lock is given up.
 */
enum result pins_open(const char *path, enum access access, struct pins *pins);

/* Removes the folder if this command has left it empty. */
void pins_close(struct pins *pins);

/* For pins opened with ACCESS_READ, by a process that must not wait. */
bool pins_try_lock(const struct pins *pins);
void pins_unlock(const struct pins *pins);

/* Leaves `fd` at -1 if there is no such pin, and fails if it cannot tell. */
enum result pins_find(const struct pins *pins, const char *name, int *fd);

bool pins_exist(const struct pins *pins, const char *name);
enum result pins_add(const struct pins *pins, const char *name, int fd);

/* For these two, a pin that is missing is no error. A rename replaces its target in one step. */
enum result pins_remove(const struct pins *pins, const char *name);
enum result pins_rename(const struct pins *pins, const char *name, const char *new_name);

/*
 * False only if it is certain that no mount namespace has one of these maps pinned as the control
 * block at this path. A container, for one, cannot see its host's.
 */
bool pins_may_exist_elsewhere(const struct pins *pins, const uint32_t *map_ids, size_t count);

/* Pins maps in order, after removing what a killed command left of them and of later ones. */
enum result pins_put(const struct pins *pins, struct map_range range, const int maps[MAPS]);

/* Unpins the maps of any format, and no one else's. Sets `removed` if there were any. */
enum result pins_clear(const struct pins *pins, bool *removed);

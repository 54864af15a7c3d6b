/* The file system that keeps a limiter alive when no process runs. */
#pragma once

#include <stdbool.h>

#include "util/error.h"

#define BPFFS_PATH "/sys/fs/bpf"

/*
 * Makes a lasting bpffs show at BPFFS_PATH, if there is one or `may_mount` allows a new one.
 * `ip netns exec` hides it behind a /sys that vanishes with the command, so there the one outside
 * is brought in.
 */
enum result bpffs_reach(bool may_mount);

bool is_on_bpffs(const char *path);

/*
 * Replacing a file in one step. The new one has no name until it is on disk, so a process that is
 * killed leaves nothing behind.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "util/error.h"

struct draft {
    FILE *out;
    char *path;     /* of the file that it replaces, with links followed */
    char *own_path; /* always the same, so that the next draft removes one that was left */
    bool is_linked; /* there */
};

enum result draft_open(const char *path, mode_t mode, struct draft *draft);

/* Unless `kept_suffix` is NULL, the file that was there stays under its name with that added. */
enum result draft_commit(struct draft *draft, const char *kept_suffix);

/* Removes a draft that was not committed. */
void draft_close(struct draft *draft);

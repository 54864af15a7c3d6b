/* Replacing a file in one step: it is written beside its place, and renamed once it is on disk. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "util/error.h"

struct draft {
    FILE *out;
    char *path; /* of the file that it replaces, with links followed */
    char *own_path;
};

enum result draft_open(const char *path, mode_t mode, struct draft *draft);

/* Unless `kept_suffix` is NULL, the file that was there stays under its name with that added. */
enum result draft_commit(struct draft *draft, const char *kept_suffix);

/* Removes a draft that was not committed. */
void draft_close(struct draft *draft);

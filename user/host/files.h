/* Where xdplimit keeps its files, and replacing one in a single step. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "util/error.h"

#define SAVED_FOLDER      "/etc/xdplimit"
#define SAVED_POLICY      SAVED_FOLDER "/policy.conf"
#define DEFAULT_STATE_DIR "/var/lib/xdplimit"

bool file_holds(const char *path, const char *text);

/* A file's successor. It has no name until it is on disk, so a killed process leaves nothing. */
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

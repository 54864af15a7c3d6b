/* The files beside the journals in force: those that wait for their rule, and those set aside. */
#pragma once

#include "kernel/state/retirement.h"

struct paths {
    char **items;
    size_t count;
};

void paths_free(struct paths *paths);
void paths_remove(const struct paths *paths);

/* Of the journals that wait for a rule of this name, however that was defined. */
struct paths folder_waiting(const char *folder, const char *rule);

/* Makes a journal wait, unless the command that retired its rule has left a later one. */
enum result folder_shelve(const char *folder, const char *path,
                          const struct journal_origin *origin);

/* For a file that cannot be read, whose place the next journal would take. It warns. */
enum result folder_set_aside(const char *path);

/* Removes what a daemon that was killed had begun. Only for the daemon that holds the folder. */
void folder_remove_drafts(const char *folder);

/* Removes the journals that have waited for longer than any spending counts. */
void folder_remove_lapsed(const char *folder);

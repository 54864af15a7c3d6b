/* The one spelling by which a list file is known. */
#pragma once

#include <stdbool.h>

#include "util/error.h"

/*
 * Makes `path` absolute, from `directory` or, if that is NULL, the working directory. It need not
 * exist. Links stay, so that a list keeps its identity when a link moves to a newer download.
 */
enum result path_absolute(const char *directory, const char *path, char **absolute);

/* The glob pattern that matches only this path. The caller frees it. */
char *path_as_pattern(const char *path);

/* Whether an absolute path is /dev/stdin or a shell's <(...), which differ for each process. */
bool names_descriptor(const char *path);

/* Whether it is a file that may be run. */
bool names_program(const char *path);

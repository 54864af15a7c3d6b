/* What /proc tells of this host, and of the processes that started this one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The number after `label` on the first line that starts with that, or 0. */
uint64_t proc_number(const char *path, const char *label);

/* 0 at the top, or if it cannot be told. */
pid_t parent_of(pid_t pid);

/*
 * A variable from this process's environment, or else from the nearest ancestor's that has it: sudo
 * drops most. NULL if none has. The caller frees it.
 */
char *inherited_variable(const char *name);

/* Whether each one can be reached through a process in /proc, as far as this one can tell. */
bool sees_every_mount_namespace(void);

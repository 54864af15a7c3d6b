/* The processes that started this one. */
#pragma once

#include <sys/types.h>

/* 0 at the top, or if it cannot be told. */
pid_t parent_of(pid_t pid);

/*
 * A variable from this process's environment, or else from the nearest ancestor's that has it: sudo
 * drops most. NULL if none has. The caller frees it.
 */
char *inherited_variable(const char *name);

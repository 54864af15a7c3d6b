/* Mount namespaces. */
#pragma once

#include <stdbool.h>

/* Whether each one can be reached through a process in /proc, as far as this one can tell. */
bool sees_every_mount_namespace(void);

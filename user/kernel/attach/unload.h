/* Removing a limiter, whatever its format and however damaged its state. */
#pragma once

#include <stdbool.h>

#include "util/error.h"

/*
 * Sets `removed` if there was any trace of one. `force` also detaches, in this network namespace,
 * programs that were pinned at the same path in another mount namespace.
 */
enum result limiter_unload(const char *pin_dir, bool force, bool *removed);

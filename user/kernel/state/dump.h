/* Reading a whole hash map while packets change it. */
#pragma once

#include <stddef.h>

#include "util/error.h"

/* `value` holds one value for each possible CPU if the map is per-CPU. */
typedef void (*dump_visitor)(const void *key, const void *value, void *state);

/* Visits no key twice. */
enum result dump_map(int fd, size_t key_size, size_t value_size, dump_visitor visit, void *state);

/* Whether that takes more than one system call. */
bool dump_is_long(int fd, size_t key_size, size_t value_size);

/* Runs other programs in the caller's namespaces. A line is split at spaces, with no shell. */
#pragma once

#include <jansson.h>

#include "util/memory.h"

#define AUTO_JSON CLEANUP(json_decrefp)

/* Output is shown only on failure, as part of the error. */
enum result command_run(const char *format, ...) PRINTF_LIKE(1);

/* The caller frees `*output`. */
enum result command_read(const char *line, char **output);
enum result command_read_json(const char *line, json_t **output);

/* For a user's own command: through the shell, with its output on standard error. */
enum result command_shell(const char *script);

enum result file_write(const char *path, const char *format, ...) PRINTF_LIKE(2);

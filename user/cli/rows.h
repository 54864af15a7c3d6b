/* The options of reports that list sources. */
#pragma once

#include "cli/command.h"

#define PER_OPTION(key)                                                                            \
    {                                                                                              \
        "per", key, "/V4,/V6", 0, "Group sources by prefix, like /24,/48", 0                       \
    }

/* The value of --rows. Leaves `rows` alone if `text` is NULL. */
enum result rows_parse(const char *text, size_t *rows);

/* Policy files. */
#pragma once

#include "policy/statement.h"

/* Reads a file and the lists it names into a new policy. Errors start with "FILE:LINE: ". */
enum result policy_read(const char *path, const struct statement_context *context,
                        struct policy **policy);

/* Lists of addresses as their publishers and spreadsheets lay them out. */
#pragma once

#include <stdio.h>

#include "policy/readers/selection.h"
#include "policy/text/address.h"

/*
 * Sets `out` to the sorted entries, and leaves it empty on failure. Errors start with "NAME:LINE:
 * ". Input with only blank lines and comments is no error.
 */
enum result list_read_stream(FILE *in, const char *name, struct selection *selection,
                             struct ranges *out);

/* The same for a file, which must hold an entry. */
enum result list_read_file(const char *path, struct selection *selection, struct ranges *out);

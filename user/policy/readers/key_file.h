/* Files with an API key and an optional label on each line. No message quotes a key. */
#pragma once

#include <stdio.h>

#include "policy/model/policy.h"
#include "policy/readers/selection.h"

/*
 * Fills the keys of an empty `list`, and leaves it empty on failure. Errors start with
 * "NAME:LINE: ". A row with no sound key is skipped with a warning. An empty input is no error.
 */
enum result keys_read_stream(FILE *in, const char *name, struct selection *selection,
                             struct key_list *list);

/* The same for the file at the list's path. */
enum result keys_read_file(struct selection *selection, struct key_list *list);

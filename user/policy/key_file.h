/* Files with an API key and an optional label on each line. No message quotes a key. */
#pragma once

#include <stdio.h>

#include "policy/policy.h"
#include "policy/selection.h"

enum {
    KEY_MAX_LENGTH = 4096
};

/*
 * Fills the keys of an empty `list`, and leaves it empty on failure. Errors start with
 * "NAME:LINE: ". Input with no key is no error: it revokes the last.
 */
enum result keys_read_stream(FILE *in, const char *name, struct selection *selection,
                             struct key_list *list);

/* The same for the file at the list's path. */
enum result keys_read_file(struct selection *selection, struct key_list *list);

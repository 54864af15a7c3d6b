/* Files with an API key and an optional label on each line. No message quotes their text. */
#pragma once

#include <stdio.h>

#include "policy/policy.h"

enum {
    KEY_MAX_LENGTH = 4096
};

/*
 * Fills the keys of an empty `list`, and leaves it empty on failure. Errors start with
 * "NAME:LINE: ". Input with no key is an error.
 */
enum result keys_read_stream(FILE *in, const char *name, struct key_list *list);

/* The same for the file at the list's path. */
enum result keys_read_file(struct key_list *list);

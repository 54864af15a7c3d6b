/* The sources that `ban` and `unban` are given. */
#pragma once

#include "policy/address.h"

/* A bare IPv6 address means its /64, since that is what one source is. */
enum result target_parse(const char *text, struct prefix *prefix);

struct targets {
    struct prefix *items;
    size_t count;
};

/* Reads a list from standard input, and gives distinct prefixes: at most `most`. */
enum result targets_read(size_t most, struct targets *targets);
void targets_free(struct targets *targets);

/* Counts on their way into the database. */
#pragma once

#include <limits.h>

#include "usage/tally.h"

struct batch {
    uint8_t writer[16]; /* random, for each run of a daemon */
    int64_t number;     /* rises with each batch of the writer */
    char host[HOST_NAME_MAX + 1];
    struct tally tally;
};

/* Adds all the counts or none. A failure may hide a commit that took effect, so repeat the very
 * same batch until it succeeds: the database knows its number, and adds it only once. */
enum result batch_store(const struct batch *batch, const char *state_dir);

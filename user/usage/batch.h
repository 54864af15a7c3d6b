/* Counts on their way into the database. */
#pragma once

#include <limits.h>

#include "usage/database.h"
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

/*
 * A row of `usage` costs more than a request does. So a large batch goes on growing, and meanwhile
 * its pages are stored as they are: a draft, which storing the batch replaces. `next` gives each
 * page that has changed and its number, and then false.
 */
typedef bool (*page_source)(void *state, struct tally_page *page, size_t *number);
enum result batch_store_draft(const struct batch *batch, const char *state_dir, page_source next,
                              void *state);

/* Adds the rows of all drafts that `is_wanted` picks to another database. */
enum result drafts_copy(const struct database *from,
                        bool (*is_wanted)(struct tally_key key, const void *state),
                        const void *state, const struct database *to);

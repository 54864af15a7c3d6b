/* Adding what was spent or banned elsewhere: on another server, or in another limiter. */
#pragma once

#include "kernel/load/limiter.h"
#include "kernel/state/subject.h"
#include "xdplimit/import.h"

/* Loads the program that writes to the packets' tables and to the bans. The caller closes `fd`. */
enum result importer_load(const struct limiter *limiter, int *fd);

/* `rule` is a number in the policy of that generation. */
struct xl_import import_of(enum xl_import_kind kind, uint64_t generation, uint8_t rule,
                           struct subject subject);

/* Takes the lock for requests, if it adds to what they have spent. */
enum result import_run(const struct limiter *limiter, int importer, struct xl_import *import);

/* The limiters under test, each set up to hold UDP to the same rate a source. */
#pragma once

#include <stdbool.h>

#include "lab/command.h"
#include "lab/lab.h"

/* xdplimit's default, which is checked; the peers get tables of the same size. */
enum {
    TABLE_SOURCES = 262144,
    LARGE_TABLE_FACTOR = 10
};

enum contender_id {
    BARE_XDP_DROP,
    BARE_XDP_PASS,
    BARE_XDP_LOOKUP,
    NFTABLES,
    HASHLIMIT,
    XDPLIMIT_PLAIN,
    XDPLIMIT_MANY_RULES,
    XDPLIMIT_WIDER_RULE,
    XDPLIMIT_DENY_UNLISTED,
    XDPLIMIT_DENY_LISTED,
    XDPLIMIT_LARGE_TABLE,
    XDPLIMIT_EPHEMERAL,
    XDPLIMIT_UNGUARDED,
    CONTENDERS,
};

struct label {
    const char *name; /* On the command line and in the results. */
    const char *title;
};

extern const struct label contenders[CONTENDERS];

enum period {
    PER_SECOND = 1,
    PER_HOUR = 3600,
};

struct limit {
    unsigned packets;
    enum period period;
};

static inline bool is_xdplimit(enum contender_id contender)
{
    return contender >= XDPLIMIT_PLAIN;
}

/* Notes in `sample` what it learns on the way: "memory_bytes", "load_seconds". */
enum result contender_install(enum contender_id contender, const struct lab *lab,
                              struct limit limit, bool ipv6, json_t *sample);

/* Frees the tables now, rather than in the background of the next trial. */
enum result contender_remove(enum contender_id contender, bool ipv6);

/* What stands in front of the server. Within a scene they take turns, in this order. */
#pragma once

#include "options.h"
#include "policy.h"

enum contender {
    NO_LIMITER,
    BARE_DROP,
    BARE_PASS,
    BARE_LOOKUP,
    BARE_TX,
    NFTABLES,
    HASHLIMIT,
    SYNPROXY,
    PEER_OBJECT,
    XDPLIMIT_XDP,
    XDPLIMIT_TC,
    XDPLIMIT_GENERIC,
    XDPLIMIT_AUTO,
    XDPLIMIT_UNGUARDED,
    PEER_XDP,
    PEER_TC,
    CONTENDERS,
};

/* A set of contenders has these bits. */
#define WITH(contender) (1U << (contender))

extern const struct label contenders[CONTENDERS];

static inline bool is_xdplimit(enum contender contender)
{
    return contender >= XDPLIMIT_XDP;
}

/* Not every kernel has synproxy. */
bool contender_is_available(enum contender contender);

/* What its lab has as `xdplimit`. */
const char *contender_program(enum contender contender, const struct options *options);

/* Once in a lab. Notes in `sample` what it learns: "load_seconds" for the long list. */
void contender_install(enum contender contender, const struct setup *setup,
                       const struct options *options, json_t *sample);

/* Notes "memory_bytes" for xdplimit. */
void contender_note_memory(const struct setup *setup, json_t *sample);

/* Frees the tables now, rather than in the background of the next scene. */
void contender_remove(enum contender contender, const struct setup *setup);

/* What `xdplimit COMMAND --json` prints. The caller releases it. */
json_t *xdplimit_json(const char *command);

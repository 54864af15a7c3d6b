/* A limiter's maps: their names, and their sizes for a given number of sources. */
#pragma once

#include <linux/bpf.h>
#include <stddef.h>
#include <stdint.h>

#include "util/error.h"
#include "xdplimit/control.h"

enum {
    DEFAULT_SOURCES = 262144,
};

enum map {
    MAP_DOCUMENTS,
    MAP_BANS,
    MAP_CPU,
    MAP_RULES,
    MAP_FLOWS,
    MAP_PORTS,
    MAP_SENIORITY,
    MAP_DEMAND,
    MAP_CHALLENGES,
    MAP_DROPPERS,
    MAP_SAMPLER,
    MAP_SAMPLES,
    MAP_HANDSHAKES,
    MAP_LOCAL,
    MAP_PATHS,
    MAP_FLOOD_LOG,
    MAP_FLOW_HINTS,
    MAP_HANDSHAKE_TAGS,
    MAP_PROOFS,
    MAP_REGULAR_HINTS,
    MAP_TICKETS,
    MAP_CUSTOMERS,
    MAP_OPEN,
    MAP_OPEN_LOCKS,
    MAP_CONNECTIONS,
    MAP_RESETS,
    MAP_REQUESTS,
    MAP_POLICY,
    MAP_STATS,
    MAP_LISTS,
    MAP_FILTER,
    MAP_EVENTS,
    MAP_FRAGMENTS,
    MAP_SOURCES,
    MAP_CACHE,
    MAP_LOCKS,
    MAP_TAGS,
    MAP_PRIORITIES,
    MAP_UNSENT,
    MAP_LEDGER,
    MAP_CONTROL, /* pinned last, so it vouches for those above */
    MAP_REQUEST_TAGS,
    MAP_REQUEST_PRIORITIES,
    MAP_REQUEST_UNSENT,
    MAP_REQUEST_NUMBERS,
    MAP_REQUEST_LEDGER, /* likewise */
    MAPS,
};

/* From the ledger's tags, priorities and unsent counts to those for requests. */
enum {
    MAP_TO_REQUESTS = MAP_REQUEST_TAGS - MAP_TAGS
};

/* The maps that are made together: [first, end). */
struct map_range {
    enum map first;
    enum map end;
};

#define PACKET_MAPS  ((struct map_range){0, MAP_REQUEST_TAGS})
#define REQUEST_MAPS ((struct map_range){MAP_REQUEST_TAGS, MAPS})

/* A limiter that replaces another shares the maps before this one, and makes the rest anew. */
#define FIRST_REPLACED_MAP MAP_POLICY

/* For formats from 2 on. */
static inline bool format_has_map(uint32_t format, enum map map)
{
    return format > 2 || map < MAP_HANDSHAKES || map > MAP_REQUESTS;
}

/* No program has such a map. */
static inline bool map_is_for_requests(enum map map)
{
    return map == MAP_REQUESTS || map >= REQUEST_MAPS.first;
}

const char *map_object_name(enum map map);
const char *map_pin_name(enum map map);

/* Its pin while a replacement is under way. The caller frees it. */
char *map_staged_pin_name(enum map map);

/* With a new random seed. */
struct xl_geometry geometry_new(uint32_t sources);

/* How many entries a table is sure to hold. */
uint32_t geometry_capacity(const struct xl_geometry *geometry, enum xl_table table);

/* Makes the table of API keys, which comes last, hold at least so many. */
void geometry_fit_keys(struct xl_geometry *geometry, uint64_t entries);

/* 0 for a map whose size is fixed. */
uint32_t map_entries(const struct xl_geometry *geometry, enum map map);

/* All zero if `fd` is not open. */
struct bpf_map_info map_info(int fd);

/* The kernel memory behind a map. A hash that is not preallocated counts `elements` of them. */
uint64_t map_memory(int fd, size_t elements);

unsigned possible_cpus(void);

/* Reading a whole hash map while packets change it. */

/* `value` holds one value for each possible CPU if the map is per-CPU. */
typedef void (*dump_visitor)(const void *key, const void *value, void *state);

/* Visits no key twice. */
enum result dump_map(int fd, size_t key_size, size_t value_size, dump_visitor visit, void *state);

/* Whether that takes more than one system call. */
bool dump_is_long(int fd, size_t key_size, size_t value_size);

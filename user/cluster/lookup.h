/* Resolving a host's name without waiting. */
#pragma once

#include <netdb.h>
#include <stdbool.h>
#include <stdint.h>

struct lookup;

/* NULL if it cannot be started. */
struct lookup *lookup_start(const char *host, uint16_t port);

bool lookup_is_done(struct lookup *lookup);

/* Of one that is done: its addresses in `turn`, or NULL and the fault. */
const struct addrinfo *lookup_address(struct lookup *lookup, uint64_t turn, const char **fault);

/* One that cannot be stopped keeps its memory until the program ends. */
void lookup_free(struct lookup **lookup);

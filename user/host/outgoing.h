/* Listening briefly to what leaves this host, of which the samples hold nothing. */
#pragma once

#include <stddef.h>

#include "host/connections.h"

/* `flow` is as an incoming packet has it, with ports only for UDP. `size` may span segments. */
typedef void (*outgoing_visitor)(const struct connection *flow, size_t size, void *state);

/* All but TCP, on any interface. Without CAP_NET_RAW it warns, and hears nothing. */
void outgoing_listen(uint64_t span_ms, outgoing_visitor visit, void *state);

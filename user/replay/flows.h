/*
 * The connections that the capturing host opened, learnt from what it sent. A live limiter asks its
 * sockets instead. Memory is fixed: a flow may push out an older one.
 */
#pragma once

#include "replay/headers.h"
#include "xdplimit/ledger.h"

struct flows {
    struct xl_seed seed;
    uint64_t *opened;  /* hashes */
    uint64_t *inbound; /* of UDP flows that the peer began; apart, so that floods evict no others */
};

void flows_open(struct flows *flows, struct xl_seed seed);
void flows_close(struct flows *flows);

void flows_note_outgoing(struct flows *flows, const struct headers *headers);

/* Returns whether the packet is a reply. */
bool flows_note_incoming(struct flows *flows, const struct headers *headers);

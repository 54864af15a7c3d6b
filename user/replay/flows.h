/*
 * The flows that the capturing host opened, and the TCP connections that are open, as far as the
 * capture shows. Memory is fixed: a flow may push out an older one.
 */
#pragma once

#include "replay/headers.h"
#include "xdplimit/ledger.h"

struct flows {
    struct xl_seed seed;
    uint64_t *opened;  /* hashes */
    uint64_t *inbound; /* of UDP flows that the peer began; apart, so that floods evict no others */
    uint64_t *connected; /* of TCP that the other end takes part in, or whose SYN has passed */
    uint64_t *opening;   /* of the latter, until they send more */
};

void flows_open(struct flows *flows, struct xl_seed seed);
void flows_close(struct flows *flows);

void flows_note_outgoing(struct flows *flows, const struct headers *headers);

void flows_note_passed(struct flows *flows, const struct headers *headers);

/* What the host's program would know of an incoming frame, as enum xl_sample_mark. */
uint8_t flows_note_incoming(struct flows *flows, const struct frame *frame,
                            const struct headers *headers);

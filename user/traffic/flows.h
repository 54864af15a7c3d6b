/*
 * Which frames of a capture are replies, or of open connections. A limiter learns that from the
 * start of each flow and from the direction of its packets. A capture may show neither, so this
 * goes by less than a forger could be trusted with. Memory is fixed: a flow may push out another.
 */
#pragma once

#include "traffic/capture.h"
#include "xdplimit/hash.h"

struct flows;

/* The caller frees it. */
struct flows *flows_new(struct xl_seed seed);

/* An incoming frame. */
struct arrival {
    uint64_t flow; /* its hash */
    uint8_t marks; /* enum xl_sample_mark: what the host's program would know of it */
    bool is_cut;   /* before the last field that a rule may match */
    bool is_tcp;
    bool is_syn; /* with no ACK */
};

void flows_note_outgoing(struct flows *flows, struct frame *frame);

/* Makes up the end of a transport header, if the capture has cut only what no rule matches. */
struct arrival flows_note_incoming(struct flows *flows, struct frame *frame);

void flows_note_passed(struct flows *flows, struct arrival arrival);

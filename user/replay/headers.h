/* The little that replay must know of a frame's headers for itself. */
#pragma once

#include "replay/capture.h"
#include "xdplimit/base.h"

struct end {
    struct xl_address address;
    uint16_t port;
};

struct headers {
    bool cut;              /* the frame ends before the last field that a rule may match */
    uint8_t protocol;      /* TCP or UDP, with their ports; else 0 */
    bool opens_connection; /* a SYN with no ACK */
    bool holds_connection; /* TCP with neither SYN nor RST */
    struct end source;
    struct end destination;
};

struct headers headers_read(const struct frame *frame);

/*
 * The program takes a transport header that is cut anywhere for one that hides its ports. This
 * makes up what the capture left out of one, for a frame that is not `cut`.
 */
void headers_complete(struct frame *frame);

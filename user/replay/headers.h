/* The little that replay must know of a frame's headers for itself. */
#pragma once

#include "replay/capture.h"

struct headers {
    bool cut; /* the frame ends before the last field that a rule may match */
    bool is_tcp;
    bool opens_connection; /* a SYN with no ACK */
};

struct headers headers_read(const struct frame *frame);

/*
 * The program takes a transport header that is cut anywhere for one that hides its ports. This
 * makes up what the capture left out of one, for a frame that is not `cut`.
 */
void headers_complete(struct frame *frame);

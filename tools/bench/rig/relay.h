/*
 * The lab, with a relay in front of its first link:
 *
 *     peer:  inject0 == relay0 --.
 *            inject1 == relay1 --+-- XDP_REDIRECT --> wire ====== server's interface
 *
 * A frame sent straight into a veth arrives as an skb, which hides what XDP saves. Through the
 * relay it arrives as an XDP frame, as from a NIC.
 */
#pragma once

#include "lab/flooder.h"

enum {
    LANES = 2
};

/* Frames that the server's interface took, that found its ring full, and that it sent back. */
struct wire_count {
    uint64_t delivered;
    uint64_t lost;
    uint64_t answered;
};

/* The server's interface and the wire. NAPI threads are found by name, so no other lab has these.
 */
const char *rig_interface(void);
const char *rig_wire(void);

/* Adds the relay to the lab. What the peer's IPv4 sockets send to the server takes lane 0. */
void relay_open(void);

const struct sender *relay_sender(unsigned lane);
struct wire_count relay_count(void);

/*
 * Has the peer take all that the server sends, and drop what is not for a visitor. Floods need it:
 * until then, a veth refuses XDP_TX.
 */
void relay_take_answers(void);

/* Puts one of programs.bpf.c on the server's interface. */
void relay_attach_bare(const char *program);

/* Likewise for the first XDP program of an object file. */
void relay_attach_object(const char *path);

/* Frames of any content, from any source, written straight onto one of the lab's links. */
#pragma once

#include "lab/frame.h"
#include "lab/lab.h"

enum {
    /* Half of a veth's ring, so that a batch fits with room for other senders. */
    MOST_BATCH = 128,
};

/* A packet socket, and the far end of its link, to which frames go unless they say otherwise. */
struct sender {
    int fd;
    uint64_t to_mac;
    struct prefix to_ipv4;
    struct prefix to_ipv6;
};

struct sender sender_open(enum host host, const char *interface, struct link_end to);

/* Returns whether the interface took it. */
bool sender_send(const struct sender *sender, struct frame frame);

struct flooder {
    const struct sender *sender;
    unsigned batch; /* 1 to MOST_BATCH frames */
    unsigned pace;  /* frames a second at most; 0 for all that the CPU can send */
    bool spins;     /* between batches, as a CPU that sleeps wakes with cold caches */
    struct frame (*next_frame)(void *context);
    /* Lets the receiver catch up, and says whether to go on. `built` counts refused frames too. */
    bool (*after_batch)(void *context, uint64_t built);
    void *context;
};

/* Floods on the calling thread, and returns how many frames the interface took. `after_batch` may
 * change the sender. */
uint64_t flooder_run(const struct flooder *flooder);

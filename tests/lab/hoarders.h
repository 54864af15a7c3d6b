/* Real clients on the peer that hold connections to the server's port 80.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The peer must own 100.64.0.0/10. */
struct hoarders {
    unsigned network; /* their addresses are 100.NETWORK.0.1, 100.NETWORK.1.1 and so on */
    unsigned sources;
    unsigned each;
    bool returns;  /* a connection that ends is opened again a second later */
    bool finishes; /* its request, and then only stays */
};

/* In a process of their own, which lasts two minutes at most. */
pid_t hoarders_start(struct hoarders hoarders);
void hoarders_stop(pid_t pid);

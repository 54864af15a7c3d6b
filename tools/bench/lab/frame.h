/* The UDP frames that all test traffic is made of, and the sockets that send and receive them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

#define SERVER_MAC  "02:00:00:00:00:01"
#define SERVER_IPV4 "192.0.2.1"
#define SERVER_IPV6 "fd00::1"

enum {
    SERVICE_PORT = 53,
    /* Half of a veth's ring, so that a batch fits with room for other senders. */
    BATCH_FRAMES = 128,
};

/* Tells the receiver whose frame this is. No limiter looks at it. */
enum mark {
    MARK_FLOOD,
    MARK_WARM_UP,
    MARK_CLIENT,
};

struct payload {
    uint8_t mark;
    uint8_t unused[3];
    uint32_t client;
};

struct datagram {
    uint32_t source; /* An IPv4 address, or which /64 of 2001:db8::/32. */
    struct payload payload;
    uint16_t port;
    bool ipv6;
};

/* Both open in the caller's network namespace. */
enum result frame_open_sender(const char *interface, int *fd);
enum result frame_open_service(int *fd);

/* Sends up to BATCH_FRAMES to the server, and returns how many the interface took. */
size_t frame_send(int fd, const struct datagram *datagrams, size_t count);

/* False when nothing is waiting. */
bool frame_receive(int service_fd, struct payload *payload);

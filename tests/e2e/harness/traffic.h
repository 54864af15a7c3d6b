/* Traffic from the peer to the server, counted at the sockets behind the limiter. */
#pragma once

#include "lab/sockets.h"

#define SERVICE_PORT 9000

struct flow {
    const char *from; /* CLIENT4 */
    const char *to;   /* the server's address on the link, in the family of `from` */
    uint16_t port;    /* SERVICE_PORT */
    uint16_t sport;   /* any */
    size_t size;      /* 32 bytes of payload */
    enum link link;
};

struct handshakes {
    unsigned accepted;
    unsigned reset;
};

unsigned count_datagrams(unsigned count, struct flow flow);
struct handshakes count_handshakes(unsigned count, struct flow flow);

/* What comes of `count` datagrams or connections: DATAGRAMS(20, .from = CLIENT6, .port = 53). */
#define DATAGRAMS(count, ...)  count_datagrams(count, (struct flow){__VA_ARGS__})
#define HANDSHAKES(count, ...) count_handshakes(count, (struct flow){__VA_ARGS__})

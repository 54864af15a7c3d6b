/* Traffic from the peer to the server, counted at the sockets behind the limiter. */
#pragma once

#include "lab/sockets.h"

#define SERVICE_PORT 9000

/* The addresses of one IP version. */
struct family {
    const char *server;
    const char *second; /* the server's, on the second link */
    const char *inner;
    const char *remote;
};

extern const struct family lab_families[2];

#define FOR_EACH_FAMILY(f)                                                                         \
    for (const struct family *(f) = lab_families; (f) < lab_families + 2; (f)++)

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

/* Sends from one socket, and returns how many datagrams the other then has. */
unsigned count_delivered(int sender, int receiver, unsigned count, size_t size);

/* A file's worth arrives whole, or nothing at all does. */
void assert_carries(int from, int to);
void assert_carries_nothing(int from, int to);

/* A download from `remote` works, and so do queries to it: connected or not, small or fragmented.
 */
void assert_replies_reach(struct endpoint local, const char *remote);

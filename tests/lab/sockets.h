/* Real sockets on the lab's hosts. All are non-blocking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lab/lab.h"

struct endpoint {
    enum host host;
    const char *address; /* a link-local one means the first link */
    uint16_t port;
    const char *device; /* that a socket here is bound to, or NULL */
};

#define ON_SERVER(address, port) ((struct endpoint){HOST_SERVER, address, port, NULL})
#define ON_PEER(address, port)   ((struct endpoint){HOST_PEER, address, port, NULL})
#define ON_INNER(address, port)  ((struct endpoint){HOST_INNER, address, port, NULL})

struct connection {
    int client;
    int server;
    int listener; /* stays open, as a service's does */
};

bool is_ipv6(const char *address);

int udp_open(struct endpoint local);
int udp_connect(struct endpoint local, struct endpoint remote);
void udp_send(int fd, size_t size);

/* Reads and counts the datagrams that are waiting. */
unsigned udp_drain(int fd);

/* Sends a query from `client` and an answer of `size` bytes back. True if the answer arrives. */
bool udp_query(struct endpoint client, struct endpoint server, bool connected, size_t size);

int tcp_listen(struct endpoint local);

/* Sends the SYN and does not wait. */
int tcp_dial(struct endpoint local, struct endpoint remote);

/* Both must succeed. The first uses a listener that is there already. */
struct connection tcp_join(int listener, struct endpoint client, struct endpoint server);
struct connection tcp_connect(struct endpoint client, struct endpoint server);
void tcp_close(struct connection connection);

/* Returns how many of `size` bytes arrive before nothing has for `patience` milliseconds. */
size_t tcp_transfer(int from, int to, size_t size, int patience);

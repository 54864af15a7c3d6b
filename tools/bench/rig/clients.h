/* Numbered clients, each with an address of its own, whose packets are counted at a socket. */
#pragma once

#include "policy/text/address.h"

enum {
    MAX_CLIENTS = 1024,
    SERVICE_PORT = 53,
};

struct clients {
    int service;
    struct prefix addresses[MAX_CLIENTS];
    unsigned sent[MAX_CLIENTS];
    unsigned received[MAX_CLIENTS];
};

void clients_open(struct clients *clients, enum xl_family family);
void clients_close(const struct clients *clients);
void clients_send(struct clients *clients, unsigned client, uint16_t port);

/* Counts what has arrived so far. */
void clients_collect(struct clients *clients);

/* Also waits for what is on its way. */
void clients_settle(struct clients *clients);

/* Starts the counts afresh. */
void clients_forget(struct clients *clients);

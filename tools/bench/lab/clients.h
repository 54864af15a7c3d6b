/* Numbered clients, each with an address of its own, whose packets are counted at the socket. */
#pragma once

#include <stdbool.h>

#include "lab/lab.h"

enum {
    MAX_CLIENTS = 1024
};

struct clients {
    const struct lab *lab;
    bool ipv6;
    uint32_t addresses[MAX_CLIENTS];
    unsigned sent[MAX_CLIENTS];
    unsigned received[MAX_CLIENTS];
};

void clients_prepare(struct clients *clients, const struct lab *lab, bool ipv6);
void clients_send(struct clients *clients, unsigned client, uint16_t port);

/* Counts what has arrived so far. */
void clients_collect(struct clients *clients);

/* Also waits for what is on its way. */
void clients_settle(struct clients *clients);

/* Starts the counts afresh. */
void clients_forget(struct clients *clients);

/* The caller frees it. */
char *clients_address_text(const struct clients *clients, unsigned client);

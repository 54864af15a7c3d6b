#include "rig/clients.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lab/clock.h"
#include "lab/sockets.h"
#include "rig/relay.h"
#include "rig/sources.h"

enum {
    SETTLE_MS = 50
};

void clients_open(struct clients *clients, enum xl_family family)
{
    struct sources sources = sources_start(POOL_CLIENTS, 0, 0);

    *clients = (struct clients){.service = udp_open(ON_SERVER("::", SERVICE_PORT))};
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        clients->addresses[i] = source_address(family, sources_next(&sources));
}

void clients_close(const struct clients *clients)
{
    close(clients->service);
}

void clients_send(struct clients *clients, unsigned client, uint16_t port)
{
    clients->sent[client] +=
        sender_send(relay_sender(0), UDP(clients->addresses[client], port, .payload = &client,
                                         .payload_size = sizeof(client)));
}

void clients_collect(struct clients *clients)
{
    for (unsigned client; recv(clients->service, &client, sizeof(client), 0) == sizeof(client);)
        if (client < MAX_CLIENTS)
            clients->received[client]++;
}

void clients_settle(struct clients *clients)
{
    clock_nap_ms(SETTLE_MS);
    clients_collect(clients);
}

void clients_forget(struct clients *clients)
{
    memset(clients->sent, 0, sizeof(clients->sent));
    memset(clients->received, 0, sizeof(clients->received));
}

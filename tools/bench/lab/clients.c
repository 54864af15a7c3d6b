#include "lab/clients.h"

#include <string.h>

#include "lab/clock.h"
#include "lab/frame.h"
#include "lab/sources.h"

enum {
    SETTLE_MS = 50
};

void clients_prepare(struct clients *clients, const struct lab *lab, bool ipv6)
{
    struct sources sources = sources_start(POOL_CLIENTS, 0, 0);

    *clients = (struct clients){.lab = lab, .ipv6 = ipv6};
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        clients->addresses[i] = sources_next(&sources);
}

void clients_send(struct clients *clients, unsigned client, uint16_t port)
{
    const struct datagram datagram = {
        .ipv6 = clients->ipv6,
        .source = clients->addresses[client],
        .port = port,
        .payload = {.mark = MARK_CLIENT, .client = client},
    };

    clients->sent[client] += (unsigned)frame_send(clients->lab->sender_fds[0], &datagram, 1);
}

void clients_collect(struct clients *clients)
{
    struct payload payload;

    while (frame_receive(clients->lab->service_fd, &payload))
        if (payload.mark == MARK_CLIENT && payload.client < MAX_CLIENTS)
            clients->received[payload.client]++;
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

char *clients_address_text(const struct clients *clients, unsigned client)
{
    const uint32_t a = clients->addresses[client];

    if (clients->ipv6)
        return format_text("2001:db8:%x:%x::1", a >> 16, a & 0xffff);
    return format_text("%u.%u.%u.%u", a >> 24, a >> 16 & 255, a >> 8 & 255, a & 255);
}

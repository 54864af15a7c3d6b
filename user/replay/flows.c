#include "replay/flows.h"

#include <netinet/in.h>

#include "util/memory.h"
#include "xdplimit/flow.h"

enum {
    PLACES = 1 << 20,
    FIRST_EPHEMERAL_PORT = 32768, /* Linux's default */
};

void flows_open(struct flows *flows, struct xl_seed seed)
{
    *flows = (struct flows){seed, allocate(PLACES, sizeof(*flows->opened)),
                            allocate(PLACES, sizeof(*flows->inbound))};
}

void flows_close(struct flows *flows)
{
    free(flows->opened);
    free(flows->inbound);
    *flows = (struct flows){0};
}

static uint64_t hash_of(const struct flows *flows, uint8_t protocol, struct end local,
                        struct end remote)
{
    return xl_flow_hash(&flows->seed, &remote.address, &local.address, remote.port, local.port,
                        protocol);
}

void flows_note_outgoing(struct flows *flows, const struct headers *headers)
{
    const uint64_t hash = hash_of(flows, headers->protocol, headers->source, headers->destination);

    /* A capture may begin with a service's answer, so UDP must look like a client's as well. */
    const bool is_query =
        headers->protocol == IPPROTO_UDP && headers->source.port >= FIRST_EPHEMERAL_PORT &&
        headers->destination.port < FIRST_EPHEMERAL_PORT && flows->inbound[hash % PLACES] != hash;

    if (!headers->cut && (headers->opens_connection || is_query))
        flows->opened[hash % PLACES] = hash;
}

bool flows_note_incoming(struct flows *flows, const struct headers *headers)
{
    if (headers->cut || !headers->protocol || headers->opens_connection)
        return false;

    const uint64_t hash = hash_of(flows, headers->protocol, headers->destination, headers->source);

    if (flows->opened[hash % PLACES] == hash)
        return true;
    if (headers->protocol == IPPROTO_UDP && headers->destination.port >= FIRST_EPHEMERAL_PORT)
        flows->inbound[hash % PLACES] = hash;
    return false;
}

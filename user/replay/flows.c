#include "replay/flows.h"

#include <netinet/in.h>

#include "util/memory.h"
#include "xdplimit/flow.h"

enum {
    PLACES = 1 << 20,
    OPENING_PLACES = 1 << 16,
    FIRST_EPHEMERAL_PORT = 32768, /* Linux's default */
};

void flows_open(struct flows *flows, struct xl_seed seed)
{
    *flows = (struct flows){seed, allocate(PLACES, sizeof(*flows->opened)),
                            allocate(PLACES, sizeof(*flows->inbound)),
                            allocate(PLACES, sizeof(*flows->connected)),
                            allocate(OPENING_PLACES, sizeof(*flows->opening))};
}

void flows_close(struct flows *flows)
{
    free(flows->opened);
    free(flows->inbound);
    free(flows->connected);
    free(flows->opening);
    *flows = (struct flows){0};
}

static uint64_t hash_of(const struct flows *flows, uint8_t protocol, struct end local,
                        struct end remote)
{
    return xl_flow_hash(&flows->seed, &remote.address, &local.address, remote.port, local.port,
                        protocol);
}

/* What comes back to a sender that holds a connection belongs to it. */
static void note_sender(struct flows *flows, const struct headers *headers)
{
    const uint64_t hash = hash_of(flows, headers->protocol, headers->source, headers->destination);

    if (!headers->cut && headers->holds_connection)
        flows->connected[hash % PLACES] = hash;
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
    note_sender(flows, headers);
}

void flows_note_passed(struct flows *flows, const struct headers *headers)
{
    const uint64_t hash = hash_of(flows, headers->protocol, headers->destination, headers->source);

    if (!headers->cut && headers->opens_connection)
        flows->connected[hash % PLACES] = flows->opening[hash % OPENING_PLACES] = hash;
}

static uint8_t connection_marks(struct flows *flows, const struct headers *headers)
{
    const uint64_t hash = hash_of(flows, headers->protocol, headers->destination, headers->source);
    uint64_t *opening = &flows->opening[hash % OPENING_PLACES];

    if (headers->protocol != IPPROTO_TCP || headers->opens_connection ||
        flows->connected[hash % PLACES] != hash)
        return 0;
    if (*opening != hash || !headers->holds_connection)
        return XL_SAMPLE_CONNECTED;
    *opening = 0;
    return XL_SAMPLE_CONNECTED | XL_SAMPLE_ESTABLISHES;
}

/* Returns whether it is a reply. */
static bool note_incoming(struct flows *flows, const struct headers *headers)
{
    if (headers->cut || !headers->protocol || headers->opens_connection)
        return false;

    const uint64_t hash = hash_of(flows, headers->protocol, headers->destination, headers->source);

    if (flows->opened[hash % PLACES] == hash)
        return true;
    /* An Ethernet capture does not say which way a frame went. */
    note_sender(flows, headers);
    if (headers->protocol == IPPROTO_UDP && headers->destination.port >= FIRST_EPHEMERAL_PORT)
        flows->inbound[hash % PLACES] = hash;
    return false;
}

/* Samples are too sparse to follow flows by, but say what the program knew. */
uint8_t flows_note_incoming(struct flows *flows, const struct frame *frame,
                            const struct headers *headers)
{
    if (frame->remark.weight)
        return frame->remark.marks;

    const uint8_t marks = connection_marks(flows, headers);

    return marks | (note_incoming(flows, headers) ? XL_SAMPLE_REPLY : 0);
}

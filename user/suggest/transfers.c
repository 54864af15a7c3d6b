/*
 * A backup through a tunnel, or over QUIC, is unsolicited too. It is told from a flood by being a
 * few flows of large packets that no stranger could have set up.
 */
#include <netinet/in.h>

#include "host/connections.h"
#include "suggest/evidence.h"
#include "util/memory.h"

enum {
    MOST_TRANSFERS = 8
};

struct transfer {
    const struct observation *first;
    bool is_known;
};

struct transfers {
    struct transfer items[MOST_TRANSFERS];
    size_t count;
    const struct evidence *evidence;
};

static bool is_bulk(const struct xl_sample *sample)
{
    return sample->length >= LEAST_BULK_LENGTH && !sample_is_expected(sample) &&
           (sample->protocol == IPPROTO_UDP ? sample->source_port >= IPPORT_RESERVED
                                            : !protocol_name(sample->protocol));
}

static struct transfer *transfer_of(struct transfers *transfers, const struct observation *packet)
{
    for (size_t i = 0; i < transfers->count; i++)
        if (!observation_compare_flows(&transfers->items[i].first, &packet))
            return &transfers->items[i];
    return NULL;
}

/* The flows that each hold enough of the bulk to be among the few. */
static void find_candidates(const struct observations *flood, struct transfers *transfers)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct subset bulk = subset_of_all(&arena, flood);
    size_t count = 0;

    for (size_t i = 0; i < bulk.count; i++)
        if (is_bulk(&bulk.items[i]->sample))
            bulk.items[count++] = bulk.items[i];
    qsort(bulk.items, count, sizeof(const struct observation *), observation_compare_flows);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !observation_compare_flows(&bulk.items[first], &bulk.items[end]))
            end++;
        if ((end - first) * (MOST_TRANSFERS + 1) > count)
            transfers->items[transfers->count++] = (struct transfer){bulk.items[first], false};
    }
}

/* Its source holds a TCP connection, so it is not forged, and it goes to a service. */
static void vouch_for(struct transfers *transfers, struct xl_address source)
{
    for (struct transfer *each = transfers->items; each < transfers->items + transfers->count;
         each++)
        each->is_known |= !address_compare(each->first->fields.source.address, source) &&
                          transfers->evidence->is_served[each->first->sample.port];
}

static void note_connection(const struct connection *connection, void *transfers)
{
    if (connection->protocol == IPPROTO_TCP)
        vouch_for(transfers, connection->remote.address);
}

void evidence_leave_out_transfers(struct evidence *evidence)
{
    struct transfers transfers = {.evidence = evidence};
    struct observations *flood = &evidence->flood;

    find_candidates(flood, &transfers);
    for (size_t i = 0; i < evidence->calm.count; i++) {
        struct transfer *transfer = transfer_of(&transfers, &evidence->calm.items[i]);

        if (transfer)
            transfer->is_known = true;
    }
    if (transfers.count && evidence->is_live)
        socket_connections_visit(note_connection, &transfers);
    for (struct observation *each = flood->items; each < flood->items + flood->count; each++) {
        const struct transfer *transfer = transfer_of(&transfers, each);

        if (transfer && transfer->is_known) {
            each->rate = 0;
            evidence->has_transfer = true;
        }
    }
}

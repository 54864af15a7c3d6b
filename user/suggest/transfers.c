/*
 * A busy tunnel, or a backup over QUIC, is unsolicited too. It is told from a flood by being a flow
 * that this side answers in kind, or one of a few of large packets that no stranger could have set
 * up.
 */
#include <net/ethernet.h>
#include <netinet/in.h>

#include "host/connections.h"
#include "suggest/evidence.h"
#include "util/memory.h"

enum {
    MOST_BULK_FLOWS = 8,
    LEAST_SAMPLES = 4,
    LISTENING_MS = 250,
    PACKETS_FOR_AN_ANSWER = 20, /* a receiver may acknowledge only every tenth */
    PUBLIC_SOURCES = 16,
    QUIC_PORT = 443,
};

struct transfer {
    struct connection flow;
    const struct observation *first;
    double rate;
    double answer_rate;
    size_t bulk_samples;
    bool is_known;
};

/* Sorted by flow. */
struct transfers {
    struct transfer *items;
    size_t count;
    size_t bulk_samples; /* of all the flood */
    const struct evidence *evidence;
};

static bool may_be_transfer(const struct xl_sample *sample)
{
    return !sample_is_expected(sample) &&
           (sample->protocol == IPPROTO_UDP ? sample->source_port >= IPPORT_RESERVED
                                            : !protocol_name(sample->protocol));
}

static struct connection flow_of(const struct observation *packet)
{
    const struct xl_sample *sample = &packet->sample;
    const bool has_ports = sample->protocol == IPPROTO_UDP;

    return (struct connection){
        .remote = {.address = fields_of(sample).source.address,
                   .port = has_ports ? sample->source_port : 0},
        .local.port = has_ports ? sample->port : 0,
        .protocol = sample->protocol,
    };
}

/* Of flows, or of transfers, which start with theirs. */
static int compare_flows(const void *a, const void *b)
{
    const struct connection *left = a, *right = b;

    return address_compare(left->remote.address, right->remote.address)
               ?: descending(left->remote.port, right->remote.port)
               ?: descending(left->local.port, right->local.port)
               ?: descending(left->protocol, right->protocol);
}

static struct transfer *transfer_of(const struct transfers *transfers, struct connection flow)
{
    return bsearch(&flow, transfers->items, transfers->count, sizeof(*transfers->items),
                   compare_flows);
}

/* The flows that go on. */
static void find_candidates(const struct observations *flood, struct transfers *transfers)
{
    struct transfer *all = transfers->items;
    size_t count = 0;

    for (const struct observation *each = flood->items; each < flood->items + flood->count; each++)
        if (may_be_transfer(&each->sample))
            all[count++] =
                (struct transfer){flow_of(each), each, each->rate,
                                  .bulk_samples = each->sample.length >= LEAST_BULK_LENGTH};
    qsort(all, count, sizeof(*all), compare_flows);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        for (; end < count && !compare_flows(&all[first], &all[end]); end++) {
            all[first].rate += all[end].rate;
            all[first].bulk_samples += all[end].bulk_samples;
        }
        transfers->bulk_samples += all[first].bulk_samples;
        if (end - first >= LEAST_SAMPLES)
            all[transfers->count++] = all[first];
    }
}

static bool is_among_few_bulky(const struct transfers *transfers, const struct transfer *transfer)
{
    return transfer->bulk_samples * (MOST_BULK_FLOWS + 1) > transfers->bulk_samples;
}

/* Its source holds a TCP connection, so it is not forged, and it goes to a service. */
static void note_connection(const struct connection *connection, void *state)
{
    const struct transfers *transfers = state;

    for (struct transfer *each = transfers->items; each < transfers->items + transfers->count;
         each++)
        each->is_known |= connection->protocol == IPPROTO_TCP &&
                          is_among_few_bulky(transfers, each) &&
                          !address_compare(each->flow.remote.address, connection->remote.address) &&
                          transfers->evidence->services.udp[each->flow.local.port];
}

static void note_answer(const struct connection *flow, size_t size, void *transfers)
{
    struct transfer *transfer = transfer_of(transfers, *flow);
    const size_t segments = xl_max(size / ETH_DATA_LEN, 1);

    if (transfer)
        transfer->answer_rate += (double)segments * 1000 / LISTENING_MS;
}

/* A public service answers a botnet too, so there an answer speaks only for a known client. */
static bool answer_is_telling(const struct observations *calm, const struct transfer *transfer)
{
    const struct xl_sample *sample = &transfer->first->sample;
    struct prefix sources[PUBLIC_SOURCES];
    size_t count = 0;

    if (sample->protocol == IPPROTO_UDP && sample->port < IPPORT_RESERVED &&
        sample->port != QUIC_PORT)
        return false;
    for (const struct observation *each = calm->items; each < calm->items + calm->count; each++) {
        size_t at = 0;

        if (each->sample.protocol != sample->protocol || each->sample.port != sample->port)
            continue;
        if (!prefix_order(each->fields.source, transfer->first->fields.source))
            return true;
        while (at < count && prefix_order(sources[at], each->fields.source))
            at++;
        if (at == count && count < PUBLIC_SOURCES)
            sources[count++] = each->fields.source;
    }
    return count < PUBLIC_SOURCES;
}

static void ask_host(struct transfers *transfers)
{
    socket_connections_visit(note_connection, transfers);
    outgoing_listen(LISTENING_MS, note_answer, transfers);
    for (struct transfer *each = transfers->items; each < transfers->items + transfers->count;
         each++)
        each->is_known |= each->answer_rate * PACKETS_FOR_AN_ANSWER >= each->rate &&
                          answer_is_telling(&transfers->evidence->calm, each);
}

void evidence_leave_out_transfers(struct evidence *evidence)
{
    struct observations *flood = &evidence->flood;
    AUTO_FREE struct transfer *items = allocate(flood->count + 1, sizeof(*items));
    struct transfers transfers = {items, .evidence = evidence};

    find_candidates(flood, &transfers);
    for (size_t i = 0; i < evidence->calm.count; i++) {
        struct transfer *transfer = transfer_of(&transfers, flow_of(&evidence->calm.items[i]));

        if (transfer)
            transfer->is_known |= is_among_few_bulky(&transfers, transfer);
    }
    if (transfers.count && evidence->is_live)
        ask_host(&transfers);
    for (struct observation *each = flood->items; each < flood->items + flood->count; each++) {
        const struct transfer *transfer = transfer_of(&transfers, flow_of(each));

        if (transfer && transfer->is_known) {
            APPEND(evidence->transfers.items, evidence->transfers.count, *each);
            each->rate = 0;
        }
    }
}

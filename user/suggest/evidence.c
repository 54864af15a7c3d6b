/* Evidence from the samples, and what any evidence leaves out. */
#include "suggest/evidence.h"

#include <arpa/nameser.h>
#include <math.h>
#include <net/ethernet.h>
#include <netinet/in.h>

#include "host/lifelines.h"
#include "host/routes.h"
#include "kernel/load/snapshot.h"
#include "traffic/history.h"
#include "util/memory.h"

enum {
    PATIENCE_MS = 3000,
    MOST_BULK_FLOWS = 8, /* of packets of 1000 bytes or more, that may count as transfers */
    LEAST_SAMPLES = 4,
    LISTENING_MS = 250,
    PACKETS_FOR_AN_ANSWER = 20, /* a receiver may acknowledge only every tenth */
    PUBLIC_SOURCES = 16,
    QUIC_PORT = 443,
};

void evidence_free(struct evidence **evidence)
{
    if (!*evidence)
        return;
    observations_free(&(*evidence)->flood);
    observations_free(&(*evidence)->calm);
    observations_free(&(*evidence)->expected);
    observations_free(&(*evidence)->transfers);
    lifelines_free(&(*evidence)->lifelines);
    free(*evidence);
    *evidence = NULL;
}

bool evidence_is_own(const struct evidence *evidence, struct prefix address)
{
    const struct statement_context *context = &evidence->lifelines;

    for (size_t i = 0; i < context->lifeline_count; i++)
        if (context->lifelines[i].is_own && !prefix_order(context->lifelines[i].address, address))
            return true;
    return false;
}

size_t evidence_calm_samples(const struct evidence *evidence)
{
    return evidence->calm.count + evidence->expected.count;
}

/*
 * A busy tunnel, or a backup over QUIC, is unsolicited too. It is told from a flood by being a flow
 * that this side answers in kind, or one of a few of large packets that no stranger could have set
 * up.
 */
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

static void leave_out_transfers(struct evidence *evidence)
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

/* A later fragment shares the fate of its first, which therefore stands for both. */
static void fold_fragments(struct observations *all)
{
    double firsts[PROTOCOL_COUNT] = {0}, laters[PROTOCOL_COUNT] = {0};

    for (const struct observation *each = all->items; each < all->items + all->count; each++) {
        firsts[each->sample.protocol] +=
            each->sample.marks & XL_SAMPLE_FIRST_FRAGMENT ? each->rate : 0;
        laters[each->sample.protocol] +=
            each->sample.marks & XL_SAMPLE_LATER_FRAGMENT ? each->rate : 0;
    }
    for (struct observation *each = all->items; each < all->items + all->count; each++) {
        const uint8_t protocol = each->sample.protocol;

        /* No datagram has this many, so they are a flood of their own. */
        if (laters[protocol] > 64 * firsts[protocol])
            continue;
        if (each->sample.marks & XL_SAMPLE_FIRST_FRAGMENT)
            each->rate *= 1 + laters[protocol] / firsts[protocol];
        if (each->sample.marks & XL_SAMPLE_LATER_FRAGMENT)
            each->rate = 0;
    }
}

/* A forger cannot end a handshake. */
static void leave_out_crowd(struct evidence *evidence)
{
    struct observations *flood = &evidence->flood;
    double syns = 0, established = 0;

    for (const struct observation *each = flood->items; each < flood->items + flood->count;
         each++) {
        syns += observation_is_syn(each) && !sample_is_expected(&each->sample) ? each->rate : 0;
        established += each->sample.marks & XL_SAMPLE_ESTABLISHES ? each->rate : 0;
    }
    evidence->has_crowd = syns > 0 && established >= syns / 2;
    for (struct observation *each = flood->items; each < flood->items + flood->count; each++)
        if (sample_is_expected(&each->sample) || (evidence->has_crowd && observation_is_syn(each)))
            each->rate = 0;
}

void evidence_sort_out(struct evidence *evidence)
{
    leave_out_transfers(evidence);
    leave_out_crowd(evidence);
    observations_sweep(&evidence->flood);
    for (size_t i = 0; i < evidence->calm.count; i++) {
        struct observation *each = &evidence->calm.items[i];

        if (sample_is_expected(&each->sample)) {
            APPEND(evidence->expected.items, evidence->expected.count, *each);
            each->rate = 0;
        }
    }
    fold_fragments(&evidence->flood);
    fold_fragments(&evidence->calm);
    observations_sweep(&evidence->flood);
    observations_sweep(&evidence->calm);
}

static void add_calm(struct evidence *evidence, const struct limiter *limiter,
                     const struct samples *calm)
{
    const double usual[] = {history_rate(limiter, calm, false, 0.5),
                            history_rate(limiter, calm, true, 0.5)};

    evidence->calm = observations_of_calm(limiter, calm, usual);
    evidence->peak_factor =
        fmax(history_rate(limiter, calm, false, PEAK_QUANTILE) / fmax(usual[0], 1), 1);
}

/* In packets like those that get in. */
static double threshold_of(const struct defence *defence, const struct samples *passed)
{
    const double rate = (double)defence->rate.amount * 1000 / (double)defence->rate.period_ms;
    double packets = 0, bytes = 0;

    for (const struct xl_sample *each = passed->items; each < passed->items + passed->count;
         each++) {
        const double weight = sample_is_expected(each) ? 0 : (double)sample_weight(each);

        packets += weight;
        bytes += weight * each->length;
    }
    return defence->unit == XL_BYTES && bytes > 0 ? rate * packets / bytes : rate;
}

enum result evidence_from_samples(const struct limiter *limiter, const struct defence *defence,
                                  struct evidence **made)
{
    TRY(samples_check(policy_in_force(limiter)));

    struct evidence *evidence = *made = allocate(1, sizeof(*evidence));
    struct episode episode = episode_read(limiter, defence ? 0 : PATIENCE_MS, !defence);

    evidence->is_live = true;
    evidence->seconds = episode.seconds;
    evidence->ended_ms_ago = episode.ended_ms_ago;
    evidence->threshold = defence ? threshold_of(defence, &episode.samples) : 0;
    for (size_t i = 0; i < episode.samples.count; i++)
        observations_add(&evidence->flood, &episode.samples.items[i], policy_in_force(limiter),
                         (double)sample_weight(&episode.samples.items[i]) / episode.seconds);

    struct calm calm = history_before(limiter, episode.load, evidence->threshold);

    add_calm(evidence, limiter, &calm.samples);
    evidence->rose_abruptly = calm.ends_abruptly || defence;
    evidence->forwards = host_forwards();
    services_add_listening(&evidence->services);
    if (evidence->flood.count)
        services_add_published(&evidence->services);
    evidence->lacks_dns_over_tcp = !evidence->forwards && !evidence->services.tcp[NS_DEFAULTPORT];
    evidence->lifelines = lifelines_find(false);
    evidence_sort_out(evidence);
    samples_free(&calm.samples);
    samples_free(&episode.samples);
    return RESULT_OK;
}

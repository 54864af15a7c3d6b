/* Evidence from the samples, and what any evidence leaves out. */
#include "suggest/evidence.h"

#include <arpa/nameser.h>
#include <math.h>
#include <netinet/in.h>

#include "host/connections.h"
#include "host/lifelines.h"
#include "host/routes.h"
#include "kernel/load/snapshot.h"
#include "traffic/history.h"
#include "util/memory.h"

enum {
    PATIENCE_MS = 3000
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
    evidence_leave_out_transfers(evidence);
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

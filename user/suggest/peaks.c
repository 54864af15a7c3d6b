#include "suggest/peaks.h"

#include <netinet/in.h>

#include "kernel/load/snapshot.h"
#include "suggest/spread.h"
#include "traffic/history.h"
#include "util/memory.h"

enum {
    LEAST_SAMPLES = 3
};

struct peaks peaks_read(const struct limiter *limiter)
{
    CLEANUP(samples_free) struct samples usual = history_usual(limiter);
    const double highest[] = {history_rate(limiter, &usual, false, PEAK_QUANTILE),
                              history_rate(limiter, &usual, true, PEAK_QUANTILE)};
    struct peaks peaks = {observations_of_calm(limiter, &usual, highest), highest[0]};

    for (size_t i = 0; i < peaks.calm.count; i++)
        if (peaks.calm.items[i].sample.marks & (XL_SAMPLE_REPLY | XL_SAMPLE_ALLOWED))
            peaks.calm.items[i].rate = 0;
    observations_sweep(&peaks.calm);
    return peaks;
}

void peaks_free(struct peaks *peaks)
{
    observations_free(&peaks->calm);
}

void peaks_add_services(const struct peaks *peaks, bool tcp[XL_PORTS],
                        bool protocols[PROTOCOL_COUNT])
{
    size_t samples[PROTOCOL_COUNT] = {0};

    for (size_t i = 0; i < peaks->calm.count; i++) {
        const struct xl_sample *sample = &peaks->calm.items[i].sample;

        tcp[sample->port] |= !!(sample->marks & XL_SAMPLE_CONNECTED);
        if (!protocol_name(sample->protocol) && sample->protocol != IPPROTO_IGMP &&
            ++samples[sample->protocol] >= LEAST_SAMPLES)
            protocols[sample->protocol] = true;
    }
}

double peaks_under(struct peaks *peaks, const struct rule *rule)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct scope scope = {
        .calm = subset_split(&arena, subset_of_all(&arena, &peaks->calm), rule, true)};
    size_t kept = 0;

    for (size_t i = 0; i < scope.calm.count; i++) {
        struct observation *each = &peaks->calm.items[scope.calm.items[i] - peaks->calm.items];

        if ((rule->otherwise && each->is_claimed) ||
            (rule_spares_connections(rule) && (each->sample.marks & XL_SAMPLE_CONNECTED)))
            scope.calm.rate -= each->rate;
        else
            scope.calm.items[kept++] = each;
        each->is_claimed |= !rule->otherwise;
    }
    scope.calm.count = kept;
    if (kept < LEAST_SAMPLES)
        return 0;
    return rule->per_total ? scope.calm.rate : spread_of(&scope, rule->key_length, 0).busiest_calm;
}

bool peaks_show_udp_service(const struct peaks *peaks, uint16_t port)
{
    size_t samples = 0;

    for (size_t i = 0; i < peaks->calm.count; i++)
        samples += peaks->calm.items[i].sample.protocol == IPPROTO_UDP &&
                   peaks->calm.items[i].sample.port == port;
    return samples >= LEAST_SAMPLES;
}

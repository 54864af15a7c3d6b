#include "kernel/state/samples.h"

#include <string.h>

#include "util/memory.h"

static struct xl_sampler *sampler_of(const struct limiter *limiter)
{
    return limiter->mapped[MAP_SAMPLER].bytes;
}

/* Returns its serial, or 0 if the slot is empty or was being written. */
static uint32_t read_slot(const struct limiter *limiter, uint32_t slot, struct xl_sample *sample)
{
    const struct xl_sample *place = (struct xl_sample *)limiter->mapped[MAP_SAMPLES].bytes + slot;
    const uint32_t serial = __atomic_load_n(&place->serial, __ATOMIC_ACQUIRE);

    *sample = *place;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&place->serial, __ATOMIC_RELAXED) == serial &&
                   sample->end <= XL_SAMPLE_BYTES
               ? serial
               : 0;
}

static int compare_times(const void *a, const void *b)
{
    const struct xl_sample *left = a, *right = b;

    return (left->utc_us > right->utc_us) - (left->utc_us < right->utc_us);
}

static struct samples sorted(struct samples samples)
{
    if (samples.count)
        qsort(samples.items, samples.count, sizeof(*samples.items), compare_times);
    return samples;
}

struct sample_cursor samples_end(const struct limiter *limiter)
{
    struct sample_cursor end;

    for (enum xl_stream stream = 0; stream < XL_STREAMS; stream++)
        end.next[stream] =
            __atomic_load_n(&sampler_of(limiter)->streams[stream].taken, __ATOMIC_ACQUIRE);
    return end;
}

/* From the newest back, so that a short span costs little. CPUs finish theirs a little out of turn.
 */
struct samples samples_read(const struct limiter *limiter, struct sample_cursor *cursor,
                            uint64_t since_utc_us)
{
    enum {
        DISORDER_US = 100000
    };
    const struct sample_cursor end = samples_end(limiter);
    struct samples samples = {0};

    for (enum xl_stream stream = 0; stream < XL_STREAMS; stream++) {
        const uint64_t first =
            xl_max(cursor->next[stream], xl_excess(end.next[stream], xl_ring_slots(stream)));

        for (uint64_t number = end.next[stream]; number-- > first;) {
            struct xl_sample sample;

            if (read_slot(limiter, xl_ring_slot(stream, number), &sample) != xl_serial_of(number))
                continue;
            if (sample.utc_us + DISORDER_US < since_utc_us)
                break;
            if (sample.utc_us >= since_utc_us)
                APPEND(samples.items, samples.count, sample);
        }
    }
    *cursor = end;
    return sorted(samples);
}

struct samples samples_recent(const struct limiter *limiter, uint64_t span_ms)
{
    const uint64_t utc_ms = limiter_utc_ms(limiter);
    struct samples samples =
        samples_read(limiter, &(struct sample_cursor){0}, xl_excess(utc_ms, span_ms) * 1000);

    /* The clock may have been set back. */
    while (samples.count && samples.items[samples.count - 1].utc_us / 1000 > utc_ms + 1000)
        samples.count--;
    return samples;
}

struct samples samples_calm(const struct limiter *limiter)
{
    struct samples samples = {0};
    struct xl_sample sample;

    for (uint32_t slot = XL_FIRST_CALM_SLOT; slot < XL_SAMPLE_SLOTS; slot++)
        if (read_slot(limiter, slot, &sample))
            APPEND(samples.items, samples.count, sample);
    return sorted(samples);
}

double calm_sample_share(const struct limiter *limiter, const struct xl_sample *sample)
{
    const uint64_t offered = sampler_of(limiter)->offered[xl_calm_band(sample->load)];
    const uint64_t population =
        xl_max(xl_calm_population(offered, xl_max(sample->load, sample->rate)), XL_CALM_SLOTS);

    return (double)population / XL_CALM_SLOTS *
           (sample_is_expected(sample) ? XL_EXPECTED_SHARE : 1);
}

void samples_free(struct samples *samples)
{
    free(samples->items);
    *samples = (struct samples){0};
}

void samples_erase(const struct limiter *limiter)
{
    struct xl_sampler *sampler = sampler_of(limiter);

    memset(limiter->mapped[MAP_SAMPLES].bytes, 0, limiter->mapped[MAP_SAMPLES].size);
    memset(sampler->offered, 0, sizeof(sampler->offered));
}

void defence_note_running(const struct limiter *limiter)
{
    sampler_of(limiter)->defended_ms = limiter_now_ms(limiter);
}

bool defence_is_running(const struct limiter *limiter)
{
    enum {
        PATIENCE_MS = 3000
    };

    return limiter_now_ms(limiter) < sampler_of(limiter)->defended_ms + PATIENCE_MS;
}

enum result samples_check(const struct xl_policy *compiled)
{
    return compiled->samples ? RESULT_OK
                             : FAIL("sampling is off; turn it on with 'xdplimit sampling on'");
}

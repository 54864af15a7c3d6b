#include "traffic/history.h"

#include <math.h>

#include "kernel/load/snapshot.h"
#include "util/memory.h"

#define SECOND_US 1000000ULL

enum {
    SLOT_MS = 250,
    EPISODE_SLOTS = 8,
    MOST_SLOTS = 32,

    /* A flood's first packets come before the load shows it. */
    ONSET_SECONDS = 1,
    OLDEST_SECONDS = 24 * 3600,
    SETTLED_SECONDS = 60,

    BASELINE_SAMPLES = 50,
    LEAP = 4,
    LEAST_FLOOD = 1500, /* packets a second, for one that nobody has asked about */
};

/* Calm is under this share of the present load. */
#define CALM_SHARE 0.4

static bool has_passed(const struct xl_sample *sample, bool with_observed)
{
    return with_observed ? !(sample->marks & XL_SAMPLE_DROPPED) : sample->reason == XL_PASSED;
}

static void keep_where(struct samples *samples, const bool *stays)
{
    size_t kept = 0;

    for (size_t i = 0; i < samples->count; i++)
        if (stays[i])
            samples->items[kept++] = samples->items[i];
    samples->count = kept;
}

/* Counted back from now. */
static size_t slot_of(const struct xl_sample *sample, uint64_t utc_ms)
{
    return xl_min(xl_excess(utc_ms, sample->utc_us / 1000) / SLOT_MS, MOST_SLOTS);
}

struct episode episode_read(const struct limiter *limiter, uint64_t patience_ms, bool with_observed)
{
    const uint64_t utc_ms = limiter_utc_ms(limiter);
    const uint8_t generation = policy_in_force(limiter)->generation;
    struct episode episode = {.samples = samples_recent(limiter, (uint64_t)MOST_SLOTS * SLOT_MS)};
    struct samples *samples = &episode.samples;
    AUTO_FREE bool *stays = allocate(samples->count + 1, sizeof(*stays));
    double packets[MOST_SLOTS + 1] = {0}, most = 0;
    size_t first = 0, end = 0;

    for (const struct xl_sample *each = samples->items; each < samples->items + samples->count;
         each++)
        if (has_passed(each, with_observed) && !sample_is_expected(each) &&
            each->generation == generation)
            packets[slot_of(each, utc_ms)] += (double)sample_weight(each);
    for (size_t slot = 0; slot <= patience_ms / SLOT_MS; slot++)
        most = fmax(most, packets[slot]);
    while (packets[first] < most / 4)
        first++;
    /* Over a pause too, as a flood may come in pulses. */
    for (size_t slot = first; slot < first + EPISODE_SLOTS && slot < MOST_SLOTS; slot++)
        end = packets[slot] >= most / 4 ? slot + 1 : end;
    episode.seconds = (double)(end - first) * SLOT_MS / 1000;
    episode.ended_ms_ago = first * SLOT_MS;
    for (size_t i = 0; i < samples->count; i++) {
        const struct xl_sample *sample = &samples->items[i];
        const size_t slot = slot_of(sample, utc_ms);
        const bool is_within = slot >= first && slot < end && sample->generation == generation;

        stays[i] = is_within && has_passed(sample, with_observed);
        if (is_within && (!sample_is_expected(sample) || sample->reason != XL_PASSED))
            episode.load += (double)sample_weight(sample) / episode.seconds;
    }
    keep_where(samples, stays);
    return episode;
}

/* The mean load of the last that stay, of those before the onset of what is at `at`. Or 0. */
static double load_before(const struct samples *all, const bool *stays, size_t at)
{
    double sum = 0;
    size_t seen = 0;

    for (size_t i = at; i-- > 0 && seen < BASELINE_SAMPLES;) {
        if (stays[i] && all->items[i].utc_us + ONSET_SECONDS * SECOND_US < all->items[at].utc_us) {
            sum += all->items[i].load;
            seen++;
        }
    }
    return seen == BASELINE_SAMPLES ? fmax(sum / BASELINE_SAMPLES, 1) : 0;
}

/*
 * The bands, less the floods that are over: times when the load leapt, and then fell back. A leap
 * that lasts may as well be a new service.
 */
static struct samples without_past_floods(const struct limiter *limiter)
{
    struct samples all = samples_calm(limiter);
    AUTO_FREE bool *stays = allocate(all.count + 1, sizeof(*stays));
    uint64_t looked_us = 0;
    double before = 0;

    for (size_t i = 0; i < all.count; i++) {
        const uint64_t at_us = all.items[i].utc_us;
        size_t end = i;

        stays[i] = true;
        if (all.items[i].load < LEAST_FLOOD)
            continue;
        if (at_us > looked_us + SECOND_US / 4) {
            before = load_before(&all, stays, i);
            looked_us = at_us;
        }
        if (before == 0 || all.items[i].load < LEAP * before)
            continue;
        while (end < all.count && all.items[end].load > fmax(LEAP * before, LEAST_FLOOD) / 2)
            stays[end++] = true;
        if (end == all.count)
            break;
        for (size_t j = end; j-- > 0 && all.items[j].utc_us + ONSET_SECONDS * SECOND_US > at_us;)
            stays[j] = false;
        i = end - 1;
    }
    keep_where(&all, stays);
    return all;
}

/* Marks those under `most_load` that are not near any other in time. Returns how many they are. */
static size_t mark_quiet(const struct samples *all, double most_load, bool *stays)
{
    uint64_t loud_us = 0, newest_us = 0;
    size_t count = 0;

    for (size_t i = 0; i < all->count; i++) {
        loud_us = all->items[i].load > most_load ? all->items[i].utc_us : loud_us;
        stays[i] = !loud_us || all->items[i].utc_us > loud_us + SECOND_US / 2;
    }
    loud_us = UINT64_MAX;
    for (size_t i = all->count; i-- > 0;) {
        const uint64_t at_us = all->items[i].utc_us;

        loud_us = all->items[i].load > most_load ? at_us : loud_us;
        stays[i] &= at_us + ONSET_SECONDS * SECOND_US < loud_us &&
                    at_us + OLDEST_SECONDS * SECOND_US > newest_us;
        newest_us = stays[i] && !newest_us ? at_us : newest_us;
        count += stays[i];
    }
    return count;
}

/* Whether the load doubled within a minute of the last calm. */
static bool ends_abruptly(const struct samples *all, const bool *stays)
{
    size_t end = all->count, seen = 0;
    double before = 0;

    while (!stays[end - 1])
        end--;
    for (size_t i = end; i-- > 0 && seen < BASELINE_SAMPLES; seen += stays[i])
        before += stays[i] ? (double)all->items[i].load / BASELINE_SAMPLES : 0;
    for (size_t i = end; i < all->count && all->items[i].utc_us <
                                               all->items[end].utc_us + SETTLED_SECONDS * SECOND_US;
         i++)
        if (all->items[i].load >= 2 * before)
            return true;
    return end == all->count;
}

/*
 * A flood that adds little to a busy host leaves nothing under less load to go by. Then all that is
 * not recent serves, of which a young flood is a small part.
 */
struct calm history_before(const struct limiter *limiter, double load, double most_rate)
{
    struct calm calm = {without_past_floods(limiter), true};
    AUTO_FREE bool *stays = allocate(calm.samples.count + 1, sizeof(*stays));
    const double most_load = fmin(CALM_SHARE * load, most_rate ? most_rate : load);
    const uint64_t settled_us = limiter_utc_ms(limiter) * 1000 - SETTLED_SECONDS * SECOND_US;

    if (mark_quiet(&calm.samples, most_load, stays) >= LEAST_CALM_SAMPLES) {
        calm.ends_abruptly = ends_abruptly(&calm.samples, stays);
    } else {
        for (size_t i = 0; i < calm.samples.count; i++) {
            const struct xl_sample *sample = &calm.samples.items[i];

            stays[i] |= sample->utc_us < settled_us &&
                        (!most_rate || sample->rate <= most_rate || sample_is_expected(sample));
        }
    }
    keep_where(&calm.samples, stays);
    return calm;
}

struct samples history_usual(const struct limiter *limiter)
{
    struct episode episode = episode_read(limiter, 0, true);
    struct samples all = without_past_floods(limiter);
    AUTO_FREE bool *stays = allocate(all.count + 1, sizeof(*stays));

    if (episode.load >= LEAST_FLOOD &&
        mark_quiet(&all, CALM_SHARE * episode.load, stays) >= LEAST_CALM_SAMPLES &&
        ends_abruptly(&all, stays))
        keep_where(&all, stays);
    samples_free(&episode.samples);
    return all;
}

struct level {
    uint32_t rate;
    double share;
};

static int compare_levels(const void *a, const void *b)
{
    const struct level *left = a, *right = b;

    return descending(right->rate, left->rate);
}

double history_rate(const struct limiter *limiter, const struct samples *calm, bool of_expected,
                    double quantile)
{
    AUTO_FREE struct level *levels = allocate(calm->count + 1, sizeof(*levels));
    size_t count = 0, at = 0;
    double left = 0;

    for (const struct xl_sample *each = calm->items; each < calm->items + calm->count; each++) {
        if (sample_is_expected(each) == of_expected) {
            levels[count] = (struct level){each->rate, calm_sample_share(limiter, each)};
            left += quantile * levels[count++].share;
        }
    }
    qsort(levels, count, sizeof(*levels), compare_levels);
    while (at + 1 < count && (left -= levels[at].share) > 0)
        at++;
    return levels[at].rate;
}

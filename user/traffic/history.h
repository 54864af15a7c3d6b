/* Telling, among the samples, the traffic under way from the calm traffic before it. */
#pragma once

#include "kernel/state/samples.h"

enum {
    /* With fewer, a rule that none of them meets may well take over 0.5% of calm traffic. */
    LEAST_CALM_SAMPLES = 500
};

/* The last two seconds at most in which much got in. */
struct episode {
    struct samples samples; /* of what passed */
    double seconds;
    double load; /* as in a sample */
    uint64_t ended_ms_ago;
};

/*
 * Only what met the policy in force counts, and what that would have dropped if `with_observed`. It
 * may have ended up to `patience_ms` ago.
 */
struct episode episode_read(const struct limiter *limiter, uint64_t patience_ms,
                            bool with_observed);

struct calm {
    struct samples samples;
    bool ends_abruptly; /* the load did not just grow, as it does in a day */
};

/* What passed under well less than `load`, and at no more than `most_rate` if that is not 0. */
struct calm history_before(const struct limiter *limiter, double load, double most_rate);

/* All that the bands hold, less any flood. */
struct samples history_usual(const struct limiter *limiter);

#define PEAK_QUANTILE 0.98

/* The rate of one stream that `quantile` of the time kept to. */
double history_rate(const struct limiter *limiter, const struct samples *calm, bool of_expected,
                    double quantile);

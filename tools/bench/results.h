/*
 * Raw results: a JSON array with flat objects, each holding its "scene", its "contender" and
 * numbers. Reports are drawn from this alone.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

struct label {
    const char *name; /* On the command line and in the results. */
    const char *title;
};

/* Over the rounds. With no sample the count is 0 and the rest NaN. */
struct summary {
    size_t count;
    double median;
    double low;
    double high;
};

/* A geometric mean. It starts zeroed. */
struct mean {
    size_t count;
    double logarithms;
};

void mean_add(struct mean *mean, double value);

/* NaN for none. */
double mean_value(struct mean mean);

/* The array owns the new sample. */
json_t *sample_add(json_t *samples, const char *scene, const char *contender);
void sample_set(json_t *sample, const char *field, double value);

/* A scene of NULL means all of them. */
struct summary summarize(const json_t *samples, const char *scene, const char *contender,
                         const char *field);

/* Whether it has samples, all with "did_job" set to 1. */
bool did_job(const json_t *samples, const char *scene, const char *contender);

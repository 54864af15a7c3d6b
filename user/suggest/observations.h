/* Sampled packets with the rate that each stands for, and which of them a rule would match. */
#pragma once

#include "traffic/fields.h"

enum {
    LEAST_BULK_LENGTH = 1000
};

struct observation {
    struct xl_sample sample;
    struct fields fields; /* with the source as rules see it */
    double rate;          /* packets a second */
    bool is_under_total;  /* of the operator's, which has let it in; of a live flood only */
    bool is_claimed;      /* by a rule of a first policy, and so not left to `otherwise` */
};

struct observations {
    struct observation *items;
    size_t count;
};

/* Some of those. */
struct subset {
    const struct observation **items;
    size_t count;
    double rate;
};

/* Memory that is freed all at once, so that rules and subsets can be copied freely. */
struct arena {
    void **blocks;
    size_t count;
};

void *arena_allocate(struct arena *arena, size_t count, size_t size);
void arena_free(struct arena *arena);

/* Skips what is not IP. */
void observations_add(struct observations *observations, const struct xl_sample *sample,
                      const struct xl_policy *compiled, double rate);

/* `rates` are those of the whole, for what is not expected and for what is. */
struct observations observations_of_calm(const struct limiter *limiter, const struct samples *calm,
                                         const double rates[2]);

double observations_rate(const struct observations *observations);

/* Takes out those whose rate has been set to 0. */
void observations_sweep(struct observations *observations);
void observations_free(struct observations *observations);

/* For qsort() over a subset's items. */
int observation_compare_flows(const void *a, const void *b);

bool observation_is_syn(const struct observation *observation);

/* The byte at an offset in its payload, or FIELD_ABSENT. */
int32_t observation_byte(const struct observation *observation, size_t offset);

/*
 * For packets that are not expected, and for the matches that `suggest` writes. It only guides the
 * search: the real program has the last word.
 */
bool rule_takes(const struct rule *rule, const struct observation *observation);

struct subset subset_of_all(struct arena *arena, const struct observations *observations);

/* Those that the rule takes, or with `taken` false, the others. */
struct subset subset_split(struct arena *arena, struct subset subset, const struct rule *rule,
                           bool taken);

/* The rate of the former. */
double subset_rate_under(struct subset subset, const struct rule *rule);

/* The rate of each value of a field, for all 65,536. */
double *subset_histogram(struct arena *arena, struct subset subset, enum number_field field);

/* Up, to two digits that are easy to read. */
uint64_t rate_rounded(double rate);

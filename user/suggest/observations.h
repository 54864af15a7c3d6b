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

bool observation_is_syn(const struct observation *observation);

/* The byte at an offset in its payload, or FIELD_ABSENT. */
int32_t observation_byte(const struct observation *observation, size_t offset);

/*
 * For packets that are not expected, and for the matches that `suggest` writes. The search weighs
 * hundreds of rules, each of which would take a change of policy in the real program. So this
 * guides it, and the real program has the last word.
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

/* What one rule matches of both. */
struct scope {
    struct rule rule;
    struct subset flood;
    struct subset calm;
};

/* Of `outer`, what `rule` takes. */
struct scope scope_within(struct arena *arena, const struct scope *outer, const struct rule *rule);

/* The same rule, with what `rule` takes left out of both subsets. */
struct scope scope_without(struct arena *arena, const struct scope *scope, const struct rule *rule);

/* The flood's rate, less the calm traffic that came along. */
double scope_excess(const struct scope *scope);

/* The rates of one source or destination. */
struct tally {
    struct prefix key;
    double flood;
    double calm;
    size_t flood_samples;
};

/* In order, by sources of these lengths, or with NULL by destination. The caller frees them. */
struct tally *scope_tally(const struct scope *scope, const uint8_t source_lengths[XL_FAMILIES],
                          size_t *count);

/* How a scope is spread over its sources. */
struct spread {
    size_t flood_keys;
    double flood_known;  /* from keys that calm traffic has too */
    double busiest_calm; /* the rate of one key */
    double flood_over;   /* what the flood's keys send beyond the limit */
    double calm_over;    /* the calm traffic of those keys */
};

/* With keys of these lengths, and against a limit for each. */
struct spread spread_of(const struct scope *scope, const uint8_t lengths[XL_FAMILIES],
                        double limit);

/* Whether it has flows that go on, as clients' do. Forged packets each make a new one. */
bool has_lasting_flows(struct subset subset);

/* The values that are set, of XL_PORTS. */
struct number_match numbers_where(struct arena *arena, const bool *is_set);
struct number_match one_number(struct arena *arena, uint16_t number);

/* Up, to two digits that are easy to read. */
uint64_t rate_rounded(double rate);

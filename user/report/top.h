/* The sources seen of late, ranked by what was refused them. */
#pragma once

#include "kernel/state/counters.h"
#include "kernel/state/samples.h"
#include "report/sources.h"

enum {
    TOP_RECENT_MS = 10000,
    TOP_LEAST_OPEN = 10, /* for a silent source under no rule to have a row */
};

struct top_counts {
    uint64_t passed;
    uint64_t dropped;
    uint64_t observed;
};

/* A source, or a group of them, under one rule. */
struct top_row {
    struct subject subject;
    uint32_t rule_id;
    const char *sampled_as; /* instead, if no rule counts it: its counts are then estimates */
    bool is_under_total;    /* whose refusals are counted for no source, and so are estimates */
    uint32_t samples;       /* behind its estimates */
    uint32_t members;
    uint32_t open; /* TCP connections */
    uint64_t peak; /* packets in its busiest recent second, under any rule; 0 if not known */
    uint64_t idle_ms;
    struct top_counts total;
    struct top_counts fresh;         /* since the reading before */
    struct top_counts sampled_total; /* until they are settled into those two */
    struct top_counts sampled_fresh;
};

/* Starts zeroed. */
struct top {
    struct snapshot names;
    struct source_counts counts; /* by subject, then rule */
    struct source_counts earlier;
    struct samples samples;
    uint64_t at_ms;
    uint64_t utc_ms;
    uint64_t elapsed_ms;      /* between the last two readings; 0 after the first */
    struct top_row *holdings; /* one for each open connection under each rule */
    size_t holding_count;
    struct top_row *rows;
    size_t row_count;
};

enum result top_sample(const struct limiter *limiter, struct top *top);

/* Makes the rows of the last reading: the most refused since the one before first, then in all. */
void top_rank(struct top *top, struct grouping grouping);

void top_free(struct top *top);

void top_counts_add(struct top_counts *sum, struct top_counts more);

/* Adds a packet's sample to `total`, and to `fresh` if it came since the reading before. */
void top_count_sample(const struct top *top, const struct xl_sample *sample,
                      struct top_counts *total, struct top_counts *fresh);

/* The source that rules would count an address as. */
struct subject top_sender(const struct top *top, struct prefix address);

const char *top_source(const struct top *top, const struct top_row *row,
                       char text[SUBJECT_TEXT_SIZE]);

/* NULL if the rule is gone. What is no rule has a space in its name, which no rule can. */
const char *top_rule(const struct top *top, const struct top_row *row);

/* What goes before each of a row's counts: "~" for an estimate, or else "". */
struct top_marks {
    const char *passed;
    const char *dropped;
    const char *observed;
};

struct top_marks top_marks(const struct top_row *row);

/* These print the first `most` rows on standard output. */
void top_print_table(const struct top *top, size_t most);
void top_print_json(const struct top *top, size_t most);

/* Sums the rows after those in one line, if there are any. */
void top_print_rest(const struct top *top, size_t most);

#define TOP_NO_RULE "no rule"
#define TOP_NOBODY  "no traffic seen in the last 10 s"

/* Whether the policy has a total whose drops cannot be shown, as sampling is off. */
bool top_misses_drops(const struct top *top);

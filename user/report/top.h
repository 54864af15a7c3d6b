/* The sources seen of late, ranked by what was refused them. */
#pragma once

#include "kernel/state/counters.h"
#include "report/grouping.h"
#include "report/names.h"

enum {
    TOP_RECENT_MS = 10000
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
    uint32_t members;
    uint64_t idle_ms;
    struct top_counts total;
    struct top_counts fresh; /* since the sample before */
};

/* Starts zeroed. */
struct top {
    struct snapshot names;
    struct source_counts counts; /* by subject, then rule */
    struct source_counts earlier;
    uint64_t at_ms;
    uint64_t elapsed_ms; /* between the two samples; 0 after the first */
    struct top_row *rows;
    size_t row_count;
};

enum result top_sample(const struct limiter *limiter, struct top *top);

/* Makes the rows of the last sample: the most refused since the one before first, then in all. */
void top_rank(struct top *top, struct grouping grouping);

void top_free(struct top *top);

const char *top_source(const struct top *top, const struct top_row *row,
                       char text[SUBJECT_TEXT_SIZE]);
const char *top_rule(const struct top *top, const struct top_row *row);

/* These print the first `most` rows on standard output. */
void top_print_table(const struct top *top, size_t most);
void top_print_json(const struct top *top, size_t most);

#define TOP_NOBODY "no rule, deny list or ban has met a source in the last 10 s"

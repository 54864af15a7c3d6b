/* The counters: those of each CPU and those of requests, summed. */
#pragma once

#include "kernel/state/request_lock.h"
#include "kernel/state/subject.h"
#include "xdplimit/cache.h"

enum result stats_read(const struct limiter *limiter, struct xl_stats *stats);

enum result rule_counters_read(const struct limiter *limiter, const struct xl_rule *rule,
                               struct xl_rule_counters *counters);
enum result rule_counters_reset(const struct limiter *limiter, uint32_t slot, const char *name);

/* For the rule, and for the subject under it. */
void request_count(const struct request_lock *lock, const struct xl_rule *rule,
                   struct subject subject, enum xl_tally tally);
void request_count_prefetch(const struct limiter *limiter, const struct xl_rule *rule,
                            struct subject subject);

struct source_count {
    struct subject subject;
    uint32_t rule_id;                   /* or an enum xl_builtin_id */
    struct xl_source_counters counters; /* seen_ms is the latest on any CPU */
};

struct source_counts {
    struct source_count *items;
    size_t count;
};

/* By subject, then rule. */
int source_count_compare(const void *a, const void *b);

/* All that is still counted, so sorted: one item for each subject and rule. */
enum result source_counts_read(const struct limiter *limiter, struct source_counts *counts);
void source_counts_free(struct source_counts *counts);

/* Adds to the limiter's `sources` what `counts` has more than `earlier`. */
void source_counts_add(const struct limiter *limiter, const struct source_counts *counts,
                       const struct source_counts *earlier);

/* All the kernel memory that the limiter's maps take. */
uint64_t limiter_memory(const struct limiter *limiter, size_t hand_bans);

/* "limit", "deny" and so on, as in JSON and metrics. */
const char *reason_name(enum xl_reason reason);

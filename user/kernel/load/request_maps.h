/*
 * The maps for requests. No program uses them: they are memory that processes share, and that
 * lasts as long as the limiter does.
 *
 * Their entries take memory as they are used. They stand in chunks, in the order in which their
 * slots were first taken, and a slot keeps its entry for good.
 */
#pragma once

#include "kernel/load/limiter.h"
#include "policy/model/keys.h"
#include "xdplimit/regulars.h"

enum {
    CHUNK_ENTRIES = 32768,
    REQUEST_SENIORITY_BUCKETS = 16384,
    REQUEST_COUNT_SETS = 4096,
    REQUEST_COUNT_WAYS = 8,
};

/* What one subject has asked under one rule. */
struct request_count {
    struct xl_address address;
    uint32_t rule_id; /* 0 if free */
    uint8_t key_kind; /* enum xl_key_kind */
    uint8_t prefix_length;
    struct xl_source_counters counters;
};

/* The one value of the map `requests`. It is written under its lock, and read without. */
struct request_state {
    uint64_t lock; /* see kernel/state/request_lock.h */
    uint64_t admitted;
    uint64_t refused;
    uint64_t events_missed;
    struct xl_usage refusal_events; /* what these two have used of their allowance */
    struct xl_usage ban_events;
    uint64_t by_rule[XL_RULE_SLOTS][XL_TALLY_OBSERVED + 1];
    struct xl_demand demand[XL_RULE_SLOTS];
    struct xl_seniority_bucket seniority[REQUEST_SENIORITY_BUCKETS];
    struct request_count by_subject[REQUEST_COUNT_SETS][REQUEST_COUNT_WAYS];
    uint64_t sweep_hand; /* the set in which lapsed subjects are looked for next */
    struct subject_names subjects;
};

/* NULL for a limiter that is being replaced. */
static inline struct request_state *request_state_of(const struct limiter *limiter)
{
    return limiter->mapped[MAP_REQUESTS].bytes;
}

/* Makes those in the range, and stores their descriptors. */
enum result request_maps_create(const struct xl_geometry *geometry, struct map_range range,
                                int maps[MAPS]);

/* Has the entries ready that are given out next, or else warns. Needs no lock. */
void chunks_provide(const struct limiter *limiter);

/* NULL if its chunk cannot be mapped. Any thread may call it. */
struct xl_entry *chunks_entry(const struct limiter *limiter, uint32_t number);

uint64_t chunks_memory(const struct limiter *limiter);

/* These two make and free limiter->chunks, for which the map of chunks must be open. */
void chunks_open(struct limiter *limiter);
void chunks_close(struct limiter *limiter);
